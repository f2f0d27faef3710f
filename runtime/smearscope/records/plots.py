"""Where the marks go in the report's two plots, on a 100 × 100 canvas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smearscope.labels import LABELS
from smearscope_proto.v1.result_pb2 import Cell

_MOST_POINTS_PER_CLASS = 600
_LEAST_CELLS_FOR_OUTLIERS = 8
_OUTLYING_SPREADS = 4.0


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 1)

    @property
    def ticks(self) -> list[float]:
        return list(np.arange(self.low, self.high + self.step / 2, self.step).tolist())


@dataclass(frozen=True)
class ClassPlot:
    """`percentiles_um` are the 5th, 25th, 50th, 75th and 95th. A point is (diameter, entropy)."""

    label: str
    count: int
    percentiles_um: list[float]
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Plots:
    channel: str
    diameter_axis: Axis
    entropy_axis: Axis
    classes: list[ClassPlot]
    # The most unusual first.
    outliers: list[Cell]


def entropy_channel(cell: Cell) -> str:
    """DAPI parts the classes best."""
    return next(name for name in ("dapi", "grey", "phase") if name in cell.entropy)


def _points(cells: Sequence[Cell]) -> NDArray[np.float64]:
    return np.array([(cell.diameter_um, cell.entropy[entropy_channel(cell)]) for cell in cells])


def unusualness(cells: Sequence[Cell]) -> NDArray[np.float64]:
    """How many robust deviations each whole cell of one class lies from the class's middle."""
    if len(cells) < _LEAST_CELLS_FOR_OUTLIERS:
        return np.zeros(len(cells))
    away = (points := _points(cells)) - np.median(points, axis=0)
    spread = np.maximum(1.48 * np.median(np.abs(away), axis=0), 0.03 * np.median(points, axis=0))
    return np.asarray(np.linalg.norm(away / np.maximum(spread, 1e-6), axis=1))


def plots_of(cells: Sequence[Cell]) -> Plots | None:
    """Of whole cells, each counted once."""
    if not cells:
        return None
    channel = entropy_channel(cells[0])
    by_label: dict[str, list[Cell]] = {label: [] for label in LABELS}
    for cell in cells:
        if entropy_channel(cell) == channel:
            by_label[cell.label].append(cell)
    classes, outliers = [], []
    for label, own in by_label.items():
        if own:
            points = _points(own)
            shown = points[:: -(-len(own) // _MOST_POINTS_PER_CLASS)].tolist()
            percentiles_um = np.percentile(points[:, 0], [5, 25, 50, 75, 95]).tolist()
            classes.append(ClassPlot(label, len(own), percentiles_um, shown))
            scored = zip(unusualness(own).tolist(), own, strict=True)
            outliers += [(score, cell) for score, cell in scored if score > _OUTLYING_SPREADS]
    points = _points(cells)
    (_, least_entropy), (most_um, most_entropy) = points.min(axis=0), points.max(axis=0)
    return Plots(
        channel,
        Axis(0, 5 * (most_um // 5 + 1), 5),
        Axis(np.floor(least_entropy), np.floor(most_entropy) + 1, 1),
        classes,
        [cell for _, cell in sorted(outliers, key=lambda scored: -scored[0])],
    )
