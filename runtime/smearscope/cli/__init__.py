"""The `smearscope` command."""
