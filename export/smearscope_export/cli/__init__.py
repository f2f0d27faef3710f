"""The `smearscope-export` command."""
