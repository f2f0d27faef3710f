"""Exposure, the camera's response, and the dark and flat fields."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from smearscope.scanning.looks import thumbnail
from smearscope_device.calibration import FlatField, Floats
from smearscope_device.frames import FrameSource, sampled
from smearscope_device.protocols import DeviceError, Pixels

_FIRST_EXPOSURE_MS, _LONGEST_EXPOSURE_MS = 10.0, 1000.0
_TRIES = 12
_AVERAGED_FRAMES = 12
_MOST_DARK_SHARE = 0.15
_MOST_TEXTURE = 0.03


def choose_exposure(frames: FrameSource, share: float) -> float:
    """On bare glass: the exposure that brings the brightest colour to `share` of full scale."""
    exposure_ms = frames.lock_exposure(_FIRST_EXPOSURE_MS)
    for _ in range(_TRIES):
        level = _peak_share(frames.fresh())
        if abs(level / share - 1) < 0.03:
            return exposure_ms
        factor = 0.4 if level > 0.98 else min(share / max(level, 1e-3), 8)
        before_ms = exposure_ms
        exposure_ms = frames.lock_exposure(min(exposure_ms * factor, _LONGEST_EXPOSURE_MS))
        if exposure_ms == before_ms:
            break
    # A camera with few steps of exposure may only come near.
    if 0.6 * share < (level := _peak_share(frames.fresh())) < 1.15 * share:
        return exposure_ms
    raise DeviceError(
        f"bare glass reads {level:.0%} of full scale at {exposure_ms:g} ms, and should read "
        f"{share:.0%}: turn the lamp {'down' if level > share else 'up'}"
    )


def averaged(take: Callable[[], Pixels], count: int = _AVERAGED_FRAMES) -> Floats:
    total = take().astype(np.float32)
    for _ in range(count - 1):
        total += take()
    return total / np.float32(count)


def measure_dark(frames: FrameSource) -> Floats:
    if (share := _peak_share(frames.fresh())) > _MOST_DARK_SHARE:
        raise DeviceError(f"the dark frame reads {share:.0%} of full scale: block all the light")
    return averaged(frames.fresh)


def measure_gamma(frames: FrameSource, exposure_ms: float, dark: Floats) -> float:
    """On bare glass: 1 for a linear camera, and about 2.2 for one that encodes for a screen."""
    levels, exposures_ms = [], []
    for wanted_ms in (exposure_ms / 3, exposure_ms):
        exposures_ms.append(frames.lock_exposure(wanted_ms))
        levels.append(float(sampled(frames.fresh()).mean() - sampled(dark).mean()))
    if not 0 < 1.2 * levels[0] < levels[1]:
        raise DeviceError("the picture does not follow the exposure: is the camera's own on?")
    gamma = math.log(exposures_ms[1] / exposures_ms[0]) / math.log(levels[1] / levels[0])
    return 1.0 if abs(gamma - 1) < 0.08 else gamma


def measure_flat(frames: FrameSource, dark: Floats, gamma: float) -> FlatField:
    glass = np.maximum(averaged(frames.fresh) - dark, 0.5)
    # Cells in the flat field would be printed, in negative, on every field of every count.
    small = thumbnail(glass, max(glass.shape[1] / 200, 1))
    levels = cv2.convertScaleAbs(small, alpha=250 / float(small.max()))
    smooth = cv2.medianBlur(levels, 31)
    is_spot = levels < 0.92 * smooth
    if is_spot[smooth > 100].mean() > _MOST_TEXTURE:
        raise DeviceError("the glass is not bare: move to a place with no cells or dirt")
    smoothed = np.asarray(cv2.GaussianBlur(glass, (0, 0), 1), np.float32)
    return FlatField(dark, smoothed ** np.float32(gamma), gamma)


def white_balance(flat: FlatField) -> list[float]:
    """The gains of red, green and blue that the flat field applies. Empty for a grey camera."""
    if flat.glass.ndim == 2:
        return []
    means = flat.glass.mean(axis=(0, 1), dtype=np.float64)
    return list((means[1] / means).tolist())


def _peak_share(pixels: Pixels) -> float:
    planes = np.atleast_3d(pixels[::4, ::4])
    return float(np.percentile(planes, 99, axis=(0, 1)).max() / np.iinfo(pixels.dtype).max)
