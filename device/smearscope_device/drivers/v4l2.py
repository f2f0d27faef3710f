"""USB (UVC) and other V4L2 cameras, through OpenCV's V4L2 backend."""

import time
from pathlib import Path

import cv2
import numpy as np

from smearscope_device.drivers.stream import FrameStream
from smearscope_device.protocols import DeviceError, Frame, Pixels

# From linux/v4l2-controls.h. OpenCV hands control values to the kernel as they are.
_EXPOSURE_MANUAL = 1
_EXPOSURE_UNIT_MS = 0.1
# Any fixed value would do. Left alone, it would be whatever the automatic balance last chose.
_WHITE_BALANCE_KELVIN = 4600
# A new exposure reaches the pictures a few frames after it is set.
_CONTROL_DELAY_S = 0.2


class V4l2Camera:
    is_triggered = False

    def __init__(
        self, device: Path, size_px: tuple[int, int], fourcc: str, latency_ms: float
    ) -> None:
        if not device.exists():
            raise DeviceError(f"there is no camera at {device}: is it plugged in?")
        self._device, self._latency_ms = device, latency_ms
        self._video = video = cv2.VideoCapture(str(device), cv2.CAP_V4L2)
        if not video.isOpened():
            raise DeviceError(
                f"cannot open {device} as a camera: another program may have it, "
                "or this user may not be in the group `video`"
            )
        video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*fourcc))
        video.set(cv2.CAP_PROP_FRAME_WIDTH, size_px[0])
        video.set(cv2.CAP_PROP_FRAME_HEIGHT, size_px[1])
        # V4L2 answers a size that it lacks with the nearest that it has.
        given_px = (video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT))
        if given_px != size_px:
            video.release()
            raise DeviceError(
                f"{device} has no {fourcc} mode of {size_px[0]} × {size_px[1]}: "
                f"the nearest is {given_px[0]:.0f} × {given_px[1]:.0f}"
            )
        self._stream = FrameStream(self._read, latency_ms / 1000)

    def lock_exposure(self, exposure_ms: float) -> float:
        # A VideoCapture is not safe to share between threads.
        self._stream.stop()
        for name, control, value in (
            ("exposure", cv2.CAP_PROP_AUTO_EXPOSURE, _EXPOSURE_MANUAL),
            ("white balance", cv2.CAP_PROP_AUTO_WB, 0),
        ):
            self._video.set(control, value)
            # A camera that lacks a control, for which OpenCV gives −1, cannot be running it.
            if self._video.get(control) not in (value, -1):
                raise DeviceError(f"{self._device} will not turn its automatic {name} off")
        self._video.set(cv2.CAP_PROP_WB_TEMPERATURE, _WHITE_BALANCE_KELVIN)
        self._video.set(cv2.CAP_PROP_EXPOSURE, max(round(exposure_ms / _EXPOSURE_UNIT_MS), 1))
        taken_ms = self._video.get(cv2.CAP_PROP_EXPOSURE) * _EXPOSURE_UNIT_MS
        if taken_ms <= 0:
            raise DeviceError(f"{self._device} has no manual exposure, so it cannot be locked")
        age_s = (self._latency_ms + taken_ms) / 1000
        self._stream = FrameStream(self._read, age_s, self._stream.next_sequence)
        time.sleep(_CONTROL_DELAY_S)
        self._stream.flush()
        return taken_ms

    def capture(self, timeout_s: float) -> Frame | None:
        return self._stream.next_frame(timeout_s)

    def flush(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        self._stream.stop()
        self._video.release()

    def _read(self) -> Pixels:
        is_read, bgr = self._video.read()
        if not is_read:
            raise DeviceError(f"the camera at {self._device} stopped: was it unplugged?")
        return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)
