"""What the analysis asks of a backend."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from smearscope_device.protocols import Pixels

type Floats = NDArray[np.float32]

# The shapes that the graphs take.
TILE_MULTIPLE_PX = 16
MIN_TILE_PX = 128
MAX_TILE_PX = 768
MAX_BATCH = 16

# Channels 0 to 2 are the view's own. For its entropy, phase from −π to π takes 256 levels.
GREY_CHANNEL, PHASE_CHANNEL = 3, 4


class Window(NamedTuple):
    """A grid laid over the view: its corner and step in view pixels, and its size in steps."""

    x_px: float
    y_px: float
    step_px: float
    width: int
    height: int


class Peaks(NamedTuple):
    """The finder's outputs: a fixed number of rows, best first."""

    grid_index: NDArray[np.int32]
    kind_scores: Floats
    offset_px: Floats
    radii_px: Floats
    white: Floats


class Backend(Protocol):
    """Holds one field at a time. Resampling averages areas, and is black outside the view."""

    name: str
    device: str

    def loaded(self, view: NDArray[np.uint8]) -> AbstractContextManager[None]:
        """The calls below belong inside this block, and work on `view`."""

    def load(self, view: NDArray[np.uint8]) -> None:
        """Turns to another picture of the same field."""

    def load_phase(self, frames: Sequence[Pixels]) -> None:
        """Computes the field's phase, and keeps it beside the view."""

    def put_phase(self, phase_rad: Floats) -> None: ...

    def phase_rad(self) -> Floats: ...

    def resample(self, window: Window) -> NDArray[np.uint8]: ...

    def run_on_tile(self, graph: str, window: Window) -> dict[str, NDArray[Any]]:
        """The graph's outputs by name."""

    def run_on_crops(self, graph: str, corners_px: Floats, step_px: float, white: Floats) -> Floats:
        """The graph's output for the crop at each corner, `MAX_BATCH` at most."""

    def measure(self, outlines_px: Floats, channel: int) -> Floats:
        """Inside each of N × points × 2 outlines: the entropy of `channel`, then the means of
        the view's three channels and of the phase (0 without one).
        """
