"""Whatever a Micro-Manager configuration drives, through pymmcore-plus."""

import itertools
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pymmcore_plus import CMMCorePlus

from smearscope_device.protocols import DeviceError, Frame, Point


class MicroManager:
    """The core's current camera, XY stage, focus drive, shutter and SLM, as one driver.

    `presets` gives, for each TDR channel, a configuration group and its preset.
    """

    is_triggered = True

    def __init__(self, core: CMMCorePlus, presets: Mapping[str, tuple[str, str]]) -> None:
        self._core, self._presets, self._sequence = core, presets, itertools.count()
        self._is_lit = False
        with _as_device_error():
            for group, preset in presets.values():
                if not core.isConfigDefined(group, preset):
                    raise DeviceError(f"Micro-Manager has no preset {preset!r} in group {group!r}")

    def require(self, kind: str) -> "MicroManager":
        """`kind` is one of the core's roles: Camera, XYStage, Focus, Shutter or SLM."""
        if not getattr(self._core, f"get{kind}Device")():
            raise DeviceError(f"the Micro-Manager configuration sets no Core-{kind} device")
        if kind == "Shutter":
            self._core.setAutoShutter(False)
        return self

    def lock_exposure(self, exposure_ms: float) -> float:
        with _as_device_error():
            camera = self._core.getCameraDevice()
            # Adapters name these as they please, so only the GenICam names can be known.
            for name in ("ExposureAuto", "GainAuto", "BalanceWhiteAuto"):
                if self._core.hasProperty(camera, name):
                    self._core.setProperty(camera, name, "Off")
            self._core.setExposure(exposure_ms)
            return self._core.getExposure()

    def capture(self, timeout_s: float) -> Frame:
        asked_at_s = time.monotonic()
        with _as_device_error():
            self._core.snapImage()
            pixels, bits = self._core.getImage(), self._core.getImageBitDepth()
        if pixels.dtype not in (np.uint8, np.uint16):
            raise DeviceError(f"the camera must give 8 or 16 bits a sample, not {pixels.dtype}")
        filled = np.ascontiguousarray(pixels << max(8 * pixels.itemsize - bits, 0))
        return Frame(filled, next(self._sequence), asked_at_s)

    def flush(self) -> None:
        """A snap exposes afresh, so nothing is buffered."""

    def move_xy(self, x_um: float, y_um: float) -> Point:
        with self._moving(self._core.getXYStageDevice()):
            self._core.setXYPosition(x_um, y_um)
        with _as_device_error():
            return self._core.getXPosition(), self._core.getYPosition()

    def move_z(self, z_um: float) -> float:
        with self._moving(self._core.getFocusDevice()):
            self._core.setPosition(z_um)
        with _as_device_error():
            return self._core.getPosition()

    def switch(self, on: bool) -> None:
        with _as_device_error():
            self._core.setShutterOpen(on)
            self._core.waitForDevice(self._core.getShutterDevice())
        self._is_lit = on

    def select(self, channel: str) -> None:
        was_lit, shutter = self._is_lit, self._core.getShutterDevice()
        with _as_device_error():
            self._core.setConfig(*self._presets[channel])
            self._core.waitForConfig(*self._presets[channel])
            # A preset may change to another lamp's shutter, and leave the first one open.
            if was_lit and self._core.getShutterDevice() != shutter:
                self._core.setShutterOpen(shutter, False)
                self.switch(True)

    @property
    def size_px(self) -> tuple[int, int]:
        slm = self._core.getSLMDevice()
        return self._core.getSLMWidth(slm), self._core.getSLMHeight(slm)

    def show(self, greys: NDArray[np.uint8]) -> None:
        with _as_device_error():
            slm = self._core.getSLMDevice()
            is_colour = self._core.getSLMBytesPerPixel(slm) > 1
            self._core.setSLMImage(slm, np.dstack([greys] * 3) if is_colour else greys)
            self._core.displaySLMImage(slm)
            self._core.waitForDevice(slm)

    @contextmanager
    def _moving(self, device: str) -> Iterator[None]:
        with _as_device_error():
            yield
            try:
                self._core.waitForDevice(device)
            except RuntimeError:
                with suppress(RuntimeError):
                    self._core.stop(device)
                raise


@contextmanager
def loaded_core(configuration: Path, adapters: Path | None) -> Iterator[CMMCorePlus]:
    core = CMMCorePlus(mm_path=str(adapters) if adapters else None)
    try:
        with _as_device_error():
            core.loadSystemConfiguration(configuration.absolute())
        yield core
    finally:
        core.unloadAllDevices()


@contextmanager
def _as_device_error() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, ValueError) as error:
        raise DeviceError(f"Micro-Manager: {error}") from error
