"""Slides for calibrating, and a smear with a thick end and a feathered edge."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from smearscope_device.simulator.smear import Slide, draw_smear

_GLASS_LEVEL = 238
_LINE_UM = 1.5


def bare_glass(pixel_size_um: float, level: int = _GLASS_LEVEL) -> Slide:
    return Slide(np.full((8, 8, 3), level, np.uint8), np.zeros((8, 8), np.float32), pixel_size_um)


def stage_micrometer(like: Slide, pitch_um: float, turn_rad: float = 0.06) -> Slide:
    """Ruled lines, a little askew, on a slide of the size and scale of `like`."""
    rows, columns = np.indices(like.phase_rad.shape, np.float32) * like.pixel_size_um
    along_um = columns * np.cos(turn_rad) + rows * np.sin(turn_rad)
    from_line_um = np.abs(along_um % pitch_um - pitch_um / 2)
    grey = _GLASS_LEVEL * (1 - 0.9 * np.exp(-((2 * from_line_um / _LINE_UM) ** 2)))
    rgb = np.repeat(grey[..., None], 3, axis=2).astype(np.uint8)
    return Slide(rgb, np.zeros_like(like.phase_rad), like.pixel_size_um)


def wedge_smear(
    zone_px: tuple[int, int], pixel_size_um: float, labels: Sequence[str], rng: np.random.Generator
) -> Slide:
    """Three zones from left to right: cells in heaps, a monolayer, and a few stray cells.

    `labels` are placed in the monolayer, and `cells` lists only that zone's.
    """
    heap = draw_smear(*zone_px, pixel_size_um, (), rng)
    layers = [rng.integers(zone_px[::-1]) for _ in range(4)]
    passed = [np.roll(heap.rgb, shift, (0, 1)) / np.float32(_GLASS_LEVEL) for shift in layers]
    thick_rgb = (_GLASS_LEVEL * np.prod(passed, axis=0)).clip(0, 255).astype(np.uint8)
    thick_rad = np.sum([np.roll(heap.phase_rad, shift, (0, 1)) for shift in layers], axis=0)
    monolayer = draw_smear(*zone_px, pixel_size_um, labels, rng)
    feather = draw_smear(*zone_px, pixel_size_um, (), rng, red_cover=0.04)
    offset_um = zone_px[0] * pixel_size_um
    return Slide(
        np.hstack([thick_rgb, monolayer.rgb, feather.rgb]),
        np.hstack([thick_rad, monolayer.phase_rad, feather.phase_rad]),
        pixel_size_um,
        tuple(replace(cell, x_um=cell.x_um + offset_um) for cell in monolayer.cells),
    )
