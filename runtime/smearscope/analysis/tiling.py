"""Covers a region of any size with tiles that a graph takes."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

from smearscope.backends.protocol import MAX_TILE_PX, MIN_TILE_PX, TILE_MULTIPLE_PX, Window

# Context round the part of a tile that it answers for, in the graph's pixels.
_MARGIN_PX = 64

type Region = tuple[int, int, int, int]


@dataclass(frozen=True)
class TileGrid:
    """A graph's pixels, `step_px` view pixels wide, laid over `region_px` (x0, y0, x1, y1)."""

    region_px: Region
    step_px: float

    @property
    def size(self) -> tuple[int, int]:
        x0, y0, x1, y1 = self.region_px
        return _round_up((x1 - x0) / self.step_px), _round_up((y1 - y0) / self.step_px)

    def tiles(self) -> list[Region]:
        """Parts of the grid that do not overlap."""
        across, down = map(_spans, self.size)
        return [(x0, y0, x1, y1) for (x0, x1), (y0, y1) in product(across, down)]

    def window(self, owned: Region) -> tuple[Window, tuple[int, int]]:
        """A part with its margins, and where on the grid that starts."""
        (x0, y0, x1, y1), (width, height) = owned, self.size
        left, top = max(x0 - _MARGIN_PX, 0), max(y0 - _MARGIN_PX, 0)
        window = Window(
            self.region_px[0] + left * self.step_px,
            self.region_px[1] + top * self.step_px,
            self.step_px,
            max(min(x1 + _MARGIN_PX, width) - left, MIN_TILE_PX),
            max(min(y1 + _MARGIN_PX, height) - top, MIN_TILE_PX),
        )
        return window, (left, top)


def quarters(owned: Region) -> list[Region]:
    """None, if it is too small to split."""
    x0, y0, x1, y1 = owned
    x, y = _round_up((x0 + x1) / 2), _round_up((y0 + y1) / 2)
    if x == x1 or y == y1:
        return []
    return [(x0, y0, x, y), (x, y0, x1, y), (x0, y, x, y1), (x, y, x1, y1)]


def _round_up(length: float) -> int:
    return math.ceil(length / TILE_MULTIPLE_PX) * TILE_MULTIPLE_PX


def _spans(length: int) -> list[tuple[int, int]]:
    """Even parts. The outer two need one margin less, so they are longer by one."""
    inner = length - 2 * _MARGIN_PX
    count = max(math.ceil(inner / (MAX_TILE_PX - 2 * _MARGIN_PX)), 1)
    seams = [_round_up(_MARGIN_PX + inner * part / count) for part in range(1, count)]
    return list(pairwise([0, *seams, length]))
