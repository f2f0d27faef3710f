"""Measures what a scan must know about one objective on one microscope."""
