"""Any GStreamer source, and a Jetson's CSI camera in particular, through `gst-launch-1.0`.

OpenCV's wheels are built without GStreamer, so frames come through a pipe.
"""

import os
import shlex
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from typing import IO

import cv2
import numpy as np

from smearscope_device.drivers.stream import FrameStream
from smearscope_device.protocols import DeviceError, Frame, Pixels

EXPOSURE_NS = "{exposure_ns}"
# Argus takes seconds to start.
_START_S, _STOP_S = 15.0, 3.0


def jetson_source(sensor_id: int, size_px: tuple[int, int], frames_per_s: int) -> str:
    """Fixed gain and white balance, and no filter that mixes frames or sharpens them."""
    return (
        f"nvarguscamerasrc sensor-id={sensor_id} aelock=true awblock=true wbmode=5 "
        f"exposuretimerange='{EXPOSURE_NS} {EXPOSURE_NS}' gainrange='1 1' "
        "ispdigitalgainrange='1 1' aeantibanding=0 tnr-mode=0 ee-mode=0 "
        f"! video/x-raw(memory:NVMM),width={size_px[0]},height={size_px[1]},"
        f"framerate={frames_per_s}/1,format=NV12 ! nvvidconv ! video/x-raw,format=BGRx"
    )


class GstreamerCamera:
    """It starts when its exposure is locked. A `source` without `EXPOSURE_NS` has a fixed one."""

    is_triggered = False

    def __init__(self, source: str, size_px: tuple[int, int], latency_ms: float) -> None:
        self._source, self._size_px, self._latency_ms = source, size_px, latency_ms
        self._running = ExitStack()
        self._stream: FrameStream | None = None

    def lock_exposure(self, exposure_ms: float) -> float:
        self.close()
        width_px, height_px = self._size_px
        source = self._source.replace(EXPOSURE_NS, str(round(exposure_ms * 1e6)))
        caps = f"video/x-raw,format=BGRx,width={width_px},height={height_px}"
        messages = self._running.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        pipe = self._start([*shlex.split(source), "!", "videoconvert", "!", caps], messages)

        def read() -> Pixels:
            if len(data := pipe.read(4 * width_px * height_px)) < 4 * width_px * height_px:
                messages.seek(0)
                said = " ".join(messages.read().decode(errors="replace").split())[-400:]
                raise DeviceError(f"the GStreamer pipeline stopped. {said}".strip())
            bgrx = np.frombuffer(data, np.uint8).reshape(height_px, width_px, 4)
            return np.asarray(cv2.cvtColor(bgrx, cv2.COLOR_BGRA2RGB), np.uint8)

        sequence = self._stream.next_sequence if self._stream else 0
        self._stream = FrameStream(read, (self._latency_ms + exposure_ms) / 1000, sequence)
        if self._stream.next_frame(_START_S) is None:
            raise DeviceError(f"the GStreamer pipeline gave no frame in {_START_S:g} s")
        return exposure_ms

    def capture(self, timeout_s: float) -> Frame | None:
        return self._stream.next_frame(timeout_s) if self._stream else None

    def flush(self) -> None:
        if self._stream:
            self._stream.flush()

    def close(self) -> None:
        self._running.close()

    def _start(self, elements: list[str], messages: IO[bytes]) -> IO[bytes]:
        # Not standard output, to which Argus prints.
        reading, writing = os.pipe()
        pipe = self._running.enter_context(os.fdopen(reading, "rb"))
        try:
            process = subprocess.Popen(
                ["gst-launch-1.0", "-q", *elements, "!", "fdsink", f"fd={writing}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=messages,
                pass_fds=[writing],
                # Ctrl-C is for Smearscope, which then stops its devices in order.
                process_group=0,
            )
        except FileNotFoundError as error:
            raise DeviceError("gst-launch-1.0 is missing: install gstreamer1.0-tools") from error
        finally:
            os.close(writing)
        self._running.callback(self._stop, process)
        return pipe

    def _stop(self, process: subprocess.Popen[bytes]) -> None:
        # An interrupt lets Argus release the sensor.
        process.send_signal(signal.SIGINT)
        try:
            process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if self._stream:
            self._stream.stop()
