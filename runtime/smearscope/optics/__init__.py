"""From camera frames to phase."""
