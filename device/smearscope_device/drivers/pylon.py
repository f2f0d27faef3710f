"""Basler's industrial cameras, through pypylon. They expose only on a trigger."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from pypylon import genicam, pylon

from smearscope_device.protocols import DeviceError, Frame, Pixels


class PylonCamera:
    """`trigger` is "Software", or the input, such as "Line1", that takes the SLM's sync pulse.

    On an input the camera is armed for one frame at a time, so the pulse that exposes a frame
    always comes after the call for it.
    """

    is_triggered = True

    def __init__(self, serial: str | None, trigger: str, pixel_format: str | None) -> None:
        self._is_wired, self._sequence = trigger != "Software", itertools.count()
        with _as_device_error():
            factory = pylon.TlFactory.GetInstance()
            present = {info.GetSerialNumber(): info for info in factory.EnumerateDevices()}
            chosen = [info for number, info in present.items() if serial in (None, number)]
            if len(chosen) != 1:
                found = ", ".join(present) or "none"
                raise DeviceError(f"camera.serial must pick one pylon camera; found: {found}")
            self._camera = camera = pylon.InstantCamera(factory.CreateDevice(chosen[0]))
            camera.Open()
            if pixel_format:
                camera.PixelFormat.Value = pixel_format
            camera.TriggerSelector.Value = "FrameStart"
            camera.TriggerMode.Value = "On"
            camera.TriggerSource.Value = trigger
            self._converter = _converter(camera.PixelFormat.Value)

    def lock_exposure(self, exposure_ms: float) -> float:
        camera = self._camera
        with _as_device_error():
            for automatic in (camera.ExposureAuto, camera.GainAuto, camera.BalanceWhiteAuto):
                automatic.TrySetValue("Off")
            # Older GigE models have the second name only. Both are in microseconds.
            node = (
                camera.ExposureTime if camera.ExposureTime.IsWritable() else camera.ExposureTimeAbs
            )
            node.Value = min(max(exposure_ms * 1000, node.Min), node.Max)
            return float(node.Value) / 1000

    def capture(self, timeout_s: float) -> Frame | None:
        camera, timeout_ms = self._camera, round(timeout_s * 1000)
        asked_at_s = time.monotonic()
        with _as_device_error():
            if self._is_wired:
                camera.StartGrabbingMax(1)
            else:
                if not camera.IsGrabbing():
                    camera.StartGrabbing()
                if camera.WaitForFrameTriggerReady(timeout_ms, pylon.TimeoutHandling_Return):
                    camera.ExecuteSoftwareTrigger()
            with camera.RetrieveResult(timeout_ms, pylon.TimeoutHandling_Return) as result:
                if result.IsValid() and result.GrabSucceeded():
                    return Frame(
                        _pixels(self._converter.Convert(result)), next(self._sequence), asked_at_s
                    )
        # If that frame came after all, it would pass for the next one.
        self.flush()
        return None

    def flush(self) -> None:
        with _as_device_error():
            self._camera.StopGrabbing()

    def close(self) -> None:
        self._camera.DestroyDevice()


def _converter(pixel_format: str) -> pylon.ImageFormatConverter:
    """To mono or RGB, with 10 or 12 bits moved to the top of 16."""
    is_deep = any(bits in pixel_format for bits in ("10", "12", "16"))
    kinds = (
        (pylon.PixelType_Mono8, pylon.PixelType_Mono16)
        if pixel_format.startswith("Mono")
        else (pylon.PixelType_RGB8packed, pylon.PixelType_RGB16packed)
    )
    converter = pylon.ImageFormatConverter()
    converter.OutputPixelFormat = kinds[is_deep]
    converter.OutputBitAlignment.Value = "MsbAligned"
    return converter


def _pixels(image: pylon.PylonImage) -> Pixels:
    """pypylon's own `Array` lacks 16-bit RGB."""
    kind = image.GetPixelType()
    samples: Pixels = np.frombuffer(image.GetBuffer(), f"u{pylon.BitDepth(kind) // 8}")
    colours = () if pylon.IsMono(kind) else (3,)
    return samples.reshape((image.GetHeight(), image.GetWidth(), *colours))


@contextmanager
def _as_device_error() -> Iterator[None]:
    try:
        yield
    except genicam.GenericException as error:
        raise DeviceError(f"the pylon camera failed: {error}") from error
