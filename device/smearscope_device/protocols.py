"""What a driver must offer. Times are seconds on the microscope's `Clock`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8 | np.uint16]

PHASE_STEPS = 4


class DeviceError(Exception):
    """A device is missing, or cannot do what was asked."""


@dataclass(frozen=True)
class Frame:
    """`pixels` is height × width, or height × width × RGB. `sequence` counts exposures."""

    pixels: Pixels
    sequence: int
    exposed_at_s: float


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Camera(Protocol):
    def capture(self, timeout_s: float) -> Frame | None:
        """Triggers an exposure and returns the next frame to arrive, or None if none does."""

    def flush(self) -> None:
        """Discards frames that are buffered or on their way."""


class Slm(Protocol):
    @property
    def settle_s(self) -> float: ...

    def show(self, step: int) -> None:
        """Starts to delay the unscattered light by `step` quarter waves."""


class Stage(Protocol):
    @property
    def travel_um(self) -> tuple[float, float]:
        """Positions run from zero to this, along the image's x and y."""

    def move_to(self, x_um: float, y_um: float) -> tuple[float, float]:
        """Returns, once at rest, the position reached."""


class Light(Protocol):
    def switch(self, on: bool) -> None: ...


@dataclass(frozen=True)
class Microscope:
    """`unvalidated` says why its results are not for patient use, or is empty."""

    camera: Camera
    slm: Slm
    stage: Stage
    light: Light
    clock: Clock
    pixel_size_um: float
    field_size_px: tuple[int, int]
    unvalidated: str
    pixel_size_source: str = "given"
