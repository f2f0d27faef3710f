"""Trains, evaluates and exports the networks that Smearscope runs."""
