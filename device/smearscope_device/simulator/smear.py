"""A slide for the simulator: drawn with known cells, or made from any image."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_device.simulator.cell_art import Floats, draw_cell, draw_radii_um

_GLASS_RGB = np.array([238, 232, 228], np.float32)
_PLATELETS_PER_RED_CELL = 0.06
_PLACING_TRIES = 30


@dataclass(frozen=True)
class PlacedCell:
    label: str
    x_um: float
    y_um: float
    radii_um: Floats


@dataclass(frozen=True)
class Slide:
    """`rgb` is the light that passes; only a drawn slide knows its `cells` and `nucleus`."""

    rgb: NDArray[np.uint8]
    phase_rad: Floats
    pixel_size_um: float
    cells: tuple[PlacedCell, ...] = ()
    nucleus: NDArray[np.bool_] | None = None


def slide_from_image(rgb: NDArray[np.uint8], pixel_size_um: float) -> Slide:
    """An image has no phase, so darker is taken as thicker. That phase is only a stand-in."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    glass = max(float(np.percentile(grey[::4, ::4], 90)), 1.0)
    return Slide(rgb, (1.5 * np.clip(1 - grey / glass, 0, 1)).astype(np.float32), pixel_size_um)


def draw_smear(
    width_px: int,
    height_px: int,
    pixel_size_um: float,
    labels: Sequence[str],
    rng: np.random.Generator,
    red_cover: float = 0.4,
    red_overlap: float = 0.05,
) -> Slide:
    """Places `labels` whole and apart, then red cells and platelets wherever they fit.

    `red_overlap` is the share of their summed radii by which two red cells may overlap.
    """
    size_um = np.array([width_px, height_px]) * pixel_size_um
    red_count = round(red_cover * size_um.prod() / 43)
    platelet_count = rng.poisson(red_count * _PLATELETS_PER_RED_CELL)
    wanted = [*labels, *["platelet"] * platelet_count, *["erythrocyte"] * red_count]

    density = np.zeros((height_px, width_px, 3), np.float32)
    phase_rad = np.zeros((height_px, width_px), np.float32)
    nucleus = np.zeros((height_px, width_px), bool)
    cells: list[PlacedCell] = []
    # Distance to the nearest cell's rim, on a 1 µm grid, so that placing takes linear time.
    clearance_um = np.full(size_um[::-1].astype(int) + 1, np.inf)
    for index, label in enumerate(wanted):
        radii_um = draw_radii_um(label, rng)
        radius_um = float(radii_um.mean())
        whole = index < len(labels)
        margin_um = float(radii_um.max()) + 1 if whole else 0
        spots_um = rng.uniform(margin_um, size_um - margin_um, (_PLACING_TRIES, 2)).round()
        spots_um = np.minimum(spots_um, size_um).astype(int)
        slack = 1 - 2 * red_overlap if label == "erythrocyte" else 1.1
        free = spots_um[clearance_um[spots_um[:, 1], spots_um[:, 0]] > radius_um * slack]
        if not len(free):
            continue
        _claim(clearance_um, free[0], radius_um * (1 if label == "erythrocyte" else 1.1))
        column, row = (free[0] / pixel_size_um).astype(int)
        art = draw_cell(label, radii_um, pixel_size_um, rng)
        canvas, patch = _windows(density.shape, column, row, len(art.cover) // 2)
        density[canvas] += art.density[patch]
        phase_rad[canvas] += art.phase_rad[patch]
        nucleus[canvas] |= art.nucleus[patch]
        x_um, y_um = (column + 0.5) * pixel_size_um, (row + 0.5) * pixel_size_um
        cells.append(PlacedCell(label, x_um, y_um, radii_um))

    light = cv2.GaussianBlur(_GLASS_RGB * np.exp(-density), (0, 0), 0.12 / pixel_size_um)
    return Slide(
        light.round().clip(0, 255).astype(np.uint8), phase_rad, pixel_size_um, tuple(cells), nucleus
    )


def _claim(clearance_um: NDArray[np.float64], spot_um: NDArray[np.int_], radius_um: float) -> None:
    reach_um = int(radius_um) + 14
    axis_um = np.arange(-reach_um, reach_um + 1)
    canvas, patch = _windows(clearance_um.shape, spot_um[0], spot_um[1], reach_um)
    to_rim_um = np.hypot(axis_um, axis_um[:, None])[patch] - radius_um
    np.minimum(clearance_um[canvas], to_rim_um, out=clearance_um[canvas])


def _windows(
    shape: tuple[int, ...], column: int, row: int, half: int
) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where a square patch centred on a pixel meets the canvas, in each one's indices."""
    spans = [
        (max(centre - half, 0), min(centre + half + 1, size), centre - half)
        for centre, size in ((row, shape[0]), (column, shape[1]))
    ]
    return (
        tuple(slice(start, stop) for start, stop, _ in spans),
        tuple(slice(start - origin, stop - origin) for start, stop, origin in spans),
    )
