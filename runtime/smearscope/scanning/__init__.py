"""Drives a microscope over a slide."""
