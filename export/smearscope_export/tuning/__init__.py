"""Fits linear heads on the embeddings of a finished classifier. None of it needs torch."""
