"""What a driver must offer. Times are seconds on the microscope's `Clock`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8 | np.uint16]
type Point = tuple[float, float]

PHASE_STEPS = 4
TDR_CHANNELS = ("transmission", "dapi", "red")


class DeviceError(Exception):
    """A device is missing, or cannot do what was asked."""


@dataclass(frozen=True)
class Frame:
    """`pixels` is height × width, or height × width × RGB, and fills the range of its type.

    `sequence` counts exposures. This one began no earlier than `exposed_at_s`.
    """

    pixels: Pixels
    sequence: int
    exposed_at_s: float


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Camera(Protocol):
    @property
    def is_triggered(self) -> bool:
        """Whether it exposes only when `capture` asks. Otherwise it runs free."""

    def lock_exposure(self, exposure_ms: float) -> float:
        """Turns automatic exposure and white balance off. Returns the exposure that it took."""

    def capture(self, timeout_s: float) -> Frame | None:
        """The next frame to arrive, or None if none does."""

    def flush(self) -> None:
        """Discards frames that are buffered or on their way."""


class Slm(Protocol):
    @property
    def size_px(self) -> tuple[int, int]: ...

    def show(self, greys: NDArray[np.uint8]) -> None:
        """Returns once the pattern is sent. The liquid crystal has yet to settle."""


class XyDrive(Protocol):
    def move_xy(self, x_um: float, y_um: float) -> Point:
        """Returns, once at rest, the position reached."""


class ZDrive(Protocol):
    def move_z(self, z_um: float) -> float:
        """Returns, once at rest, the position reached."""


class Light(Protocol):
    def switch(self, on: bool) -> None: ...


class FilterWheel(Protocol):
    def select(self, channel: str) -> None:
        """Returns once the light path is set for one of `TDR_CHANNELS`."""
