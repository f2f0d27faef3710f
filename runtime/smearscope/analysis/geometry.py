"""Outlines, as arrays of cells × points × (x, y)."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from smearscope.backends.protocol import Floats


def radial_outlines(centres: Floats, radii: Floats) -> Floats:
    """Rays are evenly spaced from +x towards +y."""
    angles_rad = np.linspace(0, 2 * np.pi, radii.shape[1], endpoint=False, dtype=np.float32)
    directions = np.stack([np.cos(angles_rad), np.sin(angles_rad)], axis=1)
    return np.asarray(centres[:, None] + radii[..., None] * directions)


def cut_to_field(outlines: Floats, size: tuple[int, int]) -> Floats:
    """Points outside move to where the outline leaves the field, so that boxes stay tight."""
    cut = outlines.copy()
    is_cut = ((outlines < 0) | (outlines > size)).any(axis=(1, 2))
    part, rows = outlines[is_cut], np.arange(is_cut.sum())[:, None]
    for axis in (0, 1):
        for depth in (part[..., axis], size[axis] - part[..., axis]):
            following, next_depth = np.roll(part, -1, 1), np.roll(depth, -1, 1)
            crosses = (depth < 0) != (next_depth < 0)
            share = np.divide(depth, depth - next_depth, np.zeros_like(depth), where=crosses)
            crossing = (part + share[..., None] * (following - part))[..., 1 - axis]
            low = np.where(crosses, crossing, np.inf).argmin(axis=1)[:, None]
            high = np.where(crosses, crossing, -np.inf).argmax(axis=1)[:, None]
            along = part[..., 1 - axis]
            along[depth < 0] = np.clip(along, crossing[rows, low], crossing[rows, high])[depth < 0]
    cut[is_cut] = part
    return np.clip(cut, 0, size).astype(np.float32)


def twins(centres: Floats, radii: Floats, reach: float) -> NDArray[np.intp]:
    """Pairs (i, j), i < j, whose centres are within `reach` of the smaller one's radius."""
    pairs = KDTree(centres).query_pairs(reach * radii.max(initial=0), output_type="ndarray")
    distance = np.linalg.norm(centres[pairs[:, 0]] - centres[pairs[:, 1]], axis=1)
    return np.asarray(pairs[distance < reach * radii[pairs].min(axis=1)])


def shape_measurements(outlines_um: Floats) -> dict[str, Floats]:
    """By their names in the `Cell` message. Eccentricity is the equivalent ellipse's."""
    x, y = np.moveaxis(outlines_um - outlines_um.mean(axis=1, keepdims=True), 2, 0)
    next_x, next_y = np.roll(x, -1, 1), np.roll(y, -1, 1)
    # Each edge makes a triangle with the origin, and the triangles' moments add up.
    triangles = (x * next_y - next_x * y) / 2
    area_um2 = np.maximum(triangles.sum(axis=1), 1e-9)

    def mean(values: Floats) -> Floats:
        return np.asarray((triangles * values).sum(axis=1) / area_um2)

    mean_x, mean_y = mean((x + next_x) / 3), mean((y + next_y) / 3)
    xx = mean((x * x + x * next_x + next_x * next_x) / 6) - mean_x**2
    yy = mean((y * y + y * next_y + next_y * next_y) / 6) - mean_y**2
    xy = mean((2 * x * y + x * next_y + next_x * y + 2 * next_x * next_y) / 12) - mean_x * mean_y
    spread = np.hypot(xx - yy, 2 * xy)
    perimeter_um = np.hypot(next_x - x, next_y - y).sum(axis=1)
    return {
        "area_um2": area_um2,
        "diameter_um": 2 * np.sqrt(area_um2 / np.pi),
        "perimeter_um": perimeter_um,
        "circularity": 4 * np.pi * area_um2 / perimeter_um**2,
        "eccentricity": np.sqrt(2 * spread / (xx + yy + spread + 1e-9)),
    }
