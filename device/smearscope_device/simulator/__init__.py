"""A simulated microscope, and drawn smears whose cells are known."""
