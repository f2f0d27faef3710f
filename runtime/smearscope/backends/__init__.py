"""Where pixels are processed and networks run."""
