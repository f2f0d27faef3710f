"""Takes single frames that are known to have been exposed after a given moment."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from smearscope_device.protocols import Camera, Clock, DeviceError, Frame, Pixels

_ATTEMPTS = 8
_TIMEOUT_S = 1.0
# No camera buffers this long. Past it, the frames' times cannot be trusted.
_LONGEST_BACKLOG_S = 3.0
_ADVICE = {
    "dropped": "check the camera's cable",
    "repeated": "the camera is sending one picture again and again",
    "late": "the camera is running behind",
    "out_of_step": "the SLM is slower than its calibration says, or the slide is moving",
    "flickering": "the lamp is unsteady",
}


class FrameFault(Exception):
    """Its text names the fault. The frames that were being taken must be taken again."""


class FrameSource:
    """`on_fault` hears of each attempt that is thrown away."""

    def __init__(
        self, camera: Camera, clock: Clock, on_fault: Callable[[str], None] = lambda fault: None
    ) -> None:
        self._camera, self._clock, self._on_fault = camera, clock, on_fault
        self._last: Frame | None = None
        self._exposure_ms = 0.0

    def lock_exposure(self, exposure_ms: float) -> float:
        if exposure_ms != self._exposure_ms:
            self._exposure_ms = self._camera.lock_exposure(exposure_ms)
        return self._exposure_ms

    def take(self, not_before_s: float = -math.inf, is_in_set: bool = False) -> Pixels:
        """A frame exposed from now or from `not_before_s`, whichever is later; or FrameFault.

        A free-running camera's old and doubled frames are passed over. In a set, a doubled one is
        a fault: it lengthens one step's wait, and uneven waits can hide a slow SLM.
        """
        self._clock.sleep(max(not_before_s - self._clock.monotonic(), 0))
        asked_at_s = self._clock.monotonic()
        wait_s = _TIMEOUT_S + 2 * self._exposure_ms / 1000
        while frame := self._camera.capture(wait_s):
            last, self._last = self._last, frame
            is_repeat = last is not None and _is_repeat(frame, last)
            if frame.exposed_at_s >= asked_at_s and not is_repeat:
                return frame.pixels
            is_overdue = self._clock.monotonic() - asked_at_s > _LONGEST_BACKLOG_S + wait_s
            if self._camera.is_triggered or is_overdue or (is_repeat and is_in_set):
                raise FrameFault("repeated" if is_repeat else "late")
        raise FrameFault("dropped")

    def next_frame(self) -> Frame:
        """For video: the next frame, however long ago it was exposed."""

        def attempt(_: int) -> Frame:
            if frame := self._camera.capture(_TIMEOUT_S):
                return frame
            raise FrameFault("dropped")

        return self.retrying(attempt)

    def fresh(self, not_before_s: float = -math.inf) -> Pixels:
        return self.retrying(lambda _: self.take(not_before_s))

    def retrying[T](self, attempt: Callable[[int], T]) -> T:
        """Calls `attempt`, with the number of failures so far, until it meets no fault."""
        for failures in range(_ATTEMPTS):
            try:
                return attempt(failures)
            except FrameFault as error:
                fault = str(error)
            self._on_fault(fault)
            self._camera.flush()
        raise DeviceError(
            f"no sound frames in {_ATTEMPTS} attempts; the last were "
            f"{fault.replace('_', ' ')}: {_ADVICE[fault]}"
        )


def green[T: np.generic](pixels: NDArray[T]) -> NDArray[T]:
    """Stained cells are darkest in green, and the SLM's steps are calibrated for it."""
    return pixels[..., 1] if pixels.ndim == 3 else pixels


def sampled(pixels: Pixels | NDArray[np.float32], count: int = 20_000) -> NDArray[np.float32]:
    """An even grid of about `count` green pixels, in a row."""
    stride = max(math.isqrt(pixels.shape[0] * pixels.shape[1] // count), 1)
    return green(pixels)[::stride, ::stride].astype(np.float32).ravel()


def _is_repeat(frame: Frame, last: Frame) -> bool:
    """Noise makes any two exposures differ, unless they are all black or all white."""
    if frame.sequence == last.sequence:
        return True
    sample = sampled(frame.pixels)
    return bool(np.array_equal(sample, sampled(last.pixels)) and np.ptp(sample) > 0)
