"""Drivers for real devices. None has met its hardware yet: see docs/hardware.md."""
