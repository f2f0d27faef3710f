"""Runs the finder over a view of any size, tile by tile, and keeps each cell once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import pairwise, product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.geometry import radial_outlines, twins
from smearscope.backends.protocol import (
    MAX_TILE_PX,
    MIN_TILE_PX,
    TILE_MULTIPLE_PX,
    Backend,
    Floats,
    Window,
)
from smearscope.bundle import FinderSpec

RED, SMALL_PLATELET, OTHER = range(3)

# Context round the part of a tile that it answers for, in the finder's pixels.
_MARGIN_PX = 64
# Neighbouring tiles both report peaks this near their seam; one of each pair is then dropped.
_SEAM_PX = 8
# Two centres closer than this share of the smaller radius are one cell. Overlapping red cells
# lie closer together than white cells can.
_SAME_CELL_REACH = 0.55
_SAME_WHITE_CELL_REACH = 1.0

type Region = tuple[int, int, int, int]


@dataclass(frozen=True)
class Detections:
    """One row for each cell, in view pixels."""

    centres_px: Floats
    radii_px: Floats
    kind_scores: Floats
    white: Floats

    def __len__(self) -> int:
        return len(self.centres_px)

    def __getitem__(self, rows: NDArray[np.bool_ | np.intp]) -> Self:
        return type(self)(*(getattr(self, part.name)[rows] for part in fields(self)))

    @property
    def scores(self) -> Floats:
        return np.asarray(self.kind_scores.sum(axis=1).clip(max=1))

    @property
    def kinds(self) -> NDArray[np.intp]:
        return np.asarray(self.kind_scores.argmax(axis=1))

    @property
    def radius_px(self) -> Floats:
        """Of the circle of equal area."""
        return np.asarray(np.sqrt((self.radii_px**2).mean(axis=1)))

    @property
    def outlines_px(self) -> Floats:
        return radial_outlines(self.centres_px, self.radii_px)


def find_cells(
    backend: Backend, spec: FinderSpec, pixel_size_um: float, region_px: Region
) -> Detections:
    """The cells in `region_px` (x0, y0, x1, y1) of the loaded view, from top to bottom."""
    step_px = spec.pixel_size_um / pixel_size_um
    x0_px, y0_px, x1_px, y1_px = region_px
    width, height = (
        _round_up((high - low) / step_px) for low, high in ((x0_px, x1_px), (y0_px, y1_px))
    )

    def search(owned: Region) -> Iterator[Detections]:
        x0, y0, x1, y1 = owned
        left, top = max(x0 - _MARGIN_PX, 0), max(y0 - _MARGIN_PX, 0)
        tile_width = max(min(x1 + _MARGIN_PX, width) - left, MIN_TILE_PX)
        tile_height = max(min(y1 + _MARGIN_PX, height) - top, MIN_TILE_PX)
        corner_px = (x0_px + left * step_px, y0_px + top * step_px)
        peaks = backend.find(Window(*corner_px, step_px, tile_width, tile_height))
        found = peaks.kind_scores.sum(axis=1) >= spec.min_score
        if found.all() and min(x1 - x0, y1 - y0) > TILE_MULTIPLE_PX:
            # The list is full, so weaker cells may have been left off it.
            for (xa, xb), (ya, yb) in product(_spans(x0, x1, 2), _spans(y0, y1, 2)):
                yield from search((xa, ya, xb, yb))
            return
        rows, columns = np.divmod(peaks.grid_index, tile_width // spec.stride_px)
        places = (np.stack([columns, rows], axis=1) + 0.5) * spec.stride_px + (left, top)
        found &= (places > (x0 - _SEAM_PX, y0 - _SEAM_PX)).all(axis=1)
        found &= (places < (x1 + _SEAM_PX, y1 + _SEAM_PX)).all(axis=1)
        centres_px = (places + peaks.offset_px) * step_px + (x0_px, y0_px)
        radii_px = peaks.radii_px * np.float32(step_px)
        yield Detections(centres_px.astype(np.float32), radii_px, peaks.kind_scores, peaks.white)[
            found
        ]

    tiles = product(_spans(0, width, _tile_count(width)), _spans(0, height, _tile_count(height)))
    parts = [part for (xa, xb), (ya, yb) in tiles for part in search((xa, ya, xb, yb))]
    cells = _each_once(
        Detections(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Detections))
        )
    )
    return cells[np.lexsort(cells.centres_px.T)]


def _round_up(length_px: float) -> int:
    return math.ceil(length_px / TILE_MULTIPLE_PX) * TILE_MULTIPLE_PX


def _tile_count(length_px: int) -> int:
    return max(math.ceil((length_px - 2 * _MARGIN_PX) / (MAX_TILE_PX - 2 * _MARGIN_PX)), 1)


def _spans(start_px: int, stop_px: int, count: int) -> list[tuple[int, int]]:
    """Even parts on the network's grid. The outer two need one margin less, so they are longer."""
    margin_px = _MARGIN_PX if stop_px - start_px > MAX_TILE_PX else 0
    inner = np.linspace(start_px + margin_px, stop_px - margin_px, count + 1)[1:-1]
    return list(pairwise([start_px, *map(_round_up, inner), stop_px]))


def _each_once(cells: Detections) -> Detections:
    cells = cells[np.argsort(-cells.kind_scores.sum(axis=1), kind="stable")]
    radius_px, others = cells.radius_px, np.flatnonzero(cells.kinds == OTHER)
    pairs = [
        *twins(cells.centres_px, radius_px, _SAME_CELL_REACH).tolist(),
        *others[
            twins(cells.centres_px[others], radius_px[others], _SAME_WHITE_CELL_REACH)
        ].tolist(),
    ]
    kept = np.ones(len(cells), bool)
    for stronger, weaker in sorted(pairs):
        kept[weaker] &= not kept[stronger]
    return cells[kept]
