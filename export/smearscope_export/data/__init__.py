"""Labelled images, and the training examples made from them."""
