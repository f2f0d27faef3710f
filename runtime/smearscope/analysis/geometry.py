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


def areas(outlines: Floats) -> Floats:
    x, y = np.moveaxis(outlines - outlines[:, :1], 2, 0)
    return np.asarray(np.abs((x * np.roll(y, 1, 1) - y * np.roll(x, 1, 1)).sum(axis=1)) / 2)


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
