"""Finds how two fields overlap from the pattern of their cells.

Unlike the pixels, that pattern is the same under any focus, lamp or dust on the sensor, and a
stored result is enough to know a slide again by it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from smearscope_proto.v1 import result_pb2

type Vector = NDArray[np.float64]

_SAME_CELL_UM = 1.2
# The centre of a cell that is cut nearly in half is too uncertain to match.
_RIM_UM = 1.5
# Any overlap includes part of a field's border, so the cells there are enough to propose one.
_BORDER_UM = 25.0
_PROPOSALS = 3
# A cell finds a twin by chance about once in twenty. Near a known place, few shifts are tried.
_LEAST_TWINS_NEAR, _LEAST_TWINS_ANYWHERE = 4, 9
_LEAST_SHARE, _CHANCE_SHARE = 0.65, 0.3
_TELLING_CELLS = 12


@dataclass(frozen=True, eq=False)
class Constellation:
    """Cells' centres, from the field's top left corner."""

    centres_um: Vector
    size_um: Vector

    def rows_within(self, low_um: Vector, high_um: Vector) -> NDArray[np.intp]:
        return np.flatnonzero(((self.centres_um >= low_um) & (self.centres_um <= high_um)).all(1))


def constellation_of(
    cells: Sequence[result_pb2.Cell], size_px: Sequence[int], pixel_size_um: float
) -> Constellation:
    centres_px = np.array([tuple(cell.centre) for cell in cells]).reshape(-1, 2)
    return Constellation(centres_px * pixel_size_um, np.array(size_px) * pixel_size_um)


@dataclass(frozen=True, eq=False)
class Overlap:
    """`shift_um` is the new field's corner, from the old one's. `cells` lie in both fields."""

    shift_um: Vector
    twins: int
    cells: float

    def is_match(self, least_twins: int) -> bool:
        return self.twins >= max(least_twins, _LEAST_SHARE * self.cells)


def match_near(
    new: Constellation, old: Constellation, shift_um: Vector, reach_um: float
) -> Overlap | None:
    """The overlap within `reach_um` of an expected shift, if the cells bear one out."""
    ours = new.centres_um[new.rows_within(-shift_um - reach_um, old.size_um - shift_um + reach_um)]
    theirs = old.centres_um[old.rows_within(shift_um - reach_um, new.size_um + shift_um + reach_um)]
    proposed = _proposals(ours, theirs, shift_um - reach_um, shift_um + reach_um)
    return _best(new, old, proposed, _LEAST_TWINS_NEAR)


def match_anywhere(new: Constellation, old: Constellation) -> Overlap | None:
    inner = new.rows_within(np.full(2, _BORDER_UM), new.size_um - _BORDER_UM)
    ours = np.delete(new.centres_um, inner, axis=0)
    proposed = _proposals(ours, old.centres_um, -new.size_um, old.size_um)
    return _best(new, old, proposed, _LEAST_TWINS_ANYWHERE)


def contradicts(new: Constellation, old: Constellation, shift_um: Vector) -> bool:
    """Whether, at this shift, the fields show plenty of cells in one place and they differ."""
    overlap = _overlap(new, old, shift_um)
    return overlap.cells >= _TELLING_CELLS and overlap.twins < _CHANCE_SHARE * overlap.cells


def _proposals(ours: Vector, theirs: Vector, low_um: Vector, high_um: Vector) -> list[Vector]:
    """Each pair of cells votes, on a 1 µm grid, for the shift that would make them one."""
    width, height = (high_um - low_um).astype(int) + 1
    x, y = (np.floor(theirs[:, None, k] - ours[:, k] - low_um[k]).astype(int) for k in (0, 1))
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    ballots = np.bincount((y * width + x)[inside], minlength=width * height)
    grid = ballots.reshape(height, width).astype(np.float32)
    votes = cv2.boxFilter(grid, -1, (2, 2), normalize=False, borderType=cv2.BORDER_CONSTANT)
    by_chance = np.maximum(cv2.blur(votes, (15, 15)), 0)
    surprise = (votes - by_chance) / np.sqrt(by_chance + 1)
    proposals = []
    for _ in range(_PROPOSALS):
        column, row = cv2.minMaxLoc(surprise)[3]
        if votes[row, column] >= _LEAST_TWINS_NEAR - 1:
            proposals.append(low_um + np.array([column, row]))
        surprise[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = -np.inf
    return proposals


def _best(
    new: Constellation, old: Constellation, shifts_um: list[Vector], least_twins: int
) -> Overlap | None:
    for shift_um in shifts_um:
        overlap = _overlap(new, old, _overlap(new, old, shift_um).shift_um)
        if overlap.is_match(least_twins):
            return overlap
    return None


def _overlap(new: Constellation, old: Constellation, shift_um: Vector) -> Overlap:
    """Counts the twins at a shift, and refines it by them."""
    low_um = np.maximum(shift_um, 0) + _RIM_UM
    high_um = np.minimum(shift_um + new.size_um, old.size_um) - _RIM_UM
    ours = new.centres_um[new.rows_within(low_um - shift_um, high_um - shift_um)] + shift_um
    theirs = old.centres_um[old.rows_within(low_um, high_um)]
    if not len(ours) or not len(theirs):
        return Overlap(shift_um, 0, 0)
    distance_um, nearest = KDTree(theirs).query(ours)
    is_twin = np.asarray(distance_um) < _SAME_CELL_UM
    if is_twin.any():
        shift_um = shift_um + np.median((theirs[nearest] - ours)[is_twin], axis=0)
    return Overlap(shift_um, int(is_twin.sum()), min(len(ours), len(theirs)))
