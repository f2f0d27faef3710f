"""Scores a bundle through the analysis path that ships."""
