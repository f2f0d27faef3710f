"""Runs the finder over a view of any size, tile by tile, and keeps each cell once."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.geometry import radial_outlines, twins
from smearscope.analysis.tiling import Region, TileGrid, quarters
from smearscope.backends.protocol import (
    Backend,
    Floats,
    Peaks,
)
from smearscope.bundle import FINDER, FinderSpec

RED, SMALL_PLATELET, OTHER = range(3)

# Neighbouring tiles both report peaks this near their seam; one of each pair is then dropped.
_SEAM_PX = 8
# Two centres closer than this share of the smaller radius are one cell. Overlapping red cells
# lie closer together than white cells can.
_SAME_CELL_REACH = 0.7
_SAME_WHITE_CELL_REACH = 1.0


@dataclass(frozen=True)
class Detections:
    """One row for each cell, in view pixels."""

    centres_px: Floats
    radii_px: Floats
    kind_scores: Floats
    white: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(*(np.zeros((0, width), np.float32) for width in (2, 3, 3, 3)))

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
    grid = TileGrid(region_px, spec.pixel_size_um / pixel_size_um)
    step_px, (x0_px, y0_px) = grid.step_px, region_px[:2]

    def search(owned: Region) -> Iterator[Detections]:
        x0, y0, x1, y1 = owned
        window, (left, top) = grid.window(owned)
        peaks = Peaks(**backend.run_on_tile(FINDER, window))
        found = peaks.kind_scores.sum(axis=1) >= spec.min_score
        if found.all() and (parts := quarters(owned)):
            # The list is full, so weaker cells may have been left off it.
            for part in parts:
                yield from search(part)
            return
        rows, columns = np.divmod(peaks.grid_index, window.width // spec.stride_px)
        places = (np.stack([columns, rows], axis=1) + 0.5) * spec.stride_px + (left, top)
        found &= (places > (x0 - _SEAM_PX, y0 - _SEAM_PX)).all(axis=1)
        found &= (places < (x1 + _SEAM_PX, y1 + _SEAM_PX)).all(axis=1)
        centres_px = (places + peaks.offset_px) * step_px + (x0_px, y0_px)
        radii_px = peaks.radii_px * np.float32(step_px)
        yield Detections(centres_px.astype(np.float32), radii_px, peaks.kind_scores, peaks.white)[
            found
        ]

    parts = [part for owned in grid.tiles() for part in search(owned)]
    cells = _each_once(
        Detections(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Detections))
        )
    )
    return cells[np.lexsort(cells.centres_px.T)]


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
