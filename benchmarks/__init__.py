"""One command for each published timing or comparison."""
