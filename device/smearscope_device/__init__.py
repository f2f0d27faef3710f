"""Cameras, spatial light modulators, stages and lights, real or simulated."""
