"""Quick measurements of a frame, for steering. The quality gate judges what is counted."""

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_device.calibration import Floats
from smearscope_device.frames import green
from smearscope_device.protocols import Pixels

_SHARPNESS_PIXEL_UM = 0.5
_FINE_PX, _COARSE_PX = 0.7, 2.5
_LEAST_LIKENESS = 0.6
# Of the light on bare glass. What is darker than any cell is the surround of an eyepiece.
_CELL_TRANSMITS = (0.08, 0.88)


def thumbnail(pixels: Pixels | Floats, shrink: float) -> Floats:
    """Green, and smaller by the factor `shrink`."""
    plane = green(pixels).astype(np.float32)
    small = cv2.resize(plane, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32)


def brightness(sample: Floats) -> float:
    """That of bare glass, if any is in view."""
    return float(np.percentile(sample, 95))


def cover(sample: Floats, glass: float) -> float:
    """The share of the lit view that cells cover, given the brightness of bare glass."""
    lit = sample[sample >= _CELL_TRANSMITS[0] * glass]
    return float((lit < _CELL_TRANSMITS[1] * glass).mean()) if len(lit) else 1.0


def sharpness(pixels: Pixels, pixel_size_um: float) -> float:
    """It peaks at the focus, whatever the lamp's level."""
    return _slope_power(_evened(pixels, pixel_size_um), _FINE_PX)


def crispness(pixels: Pixels, pixel_size_um: float) -> float:
    """Fine detail against coarse. Unlike `sharpness`, it hardly depends on how many cells show."""
    small = _evened(pixels, pixel_size_um)
    return _slope_power(small, _FINE_PX) / max(_slope_power(small, _COARSE_PX), 1e-12)


def _evened(pixels: Pixels, pixel_size_um: float) -> Floats:
    small = thumbnail(pixels, max(_SHARPNESS_PIXEL_UM / pixel_size_um, 1))
    return small / np.float32(max(cv2.mean(small)[0], 1))


def _slope_power(small: Floats, smoothing_px: float) -> float:
    smooth = cv2.GaussianBlur(small, (0, 0), smoothing_px)
    down = cv2.norm(smooth[1:], smooth[:-1], cv2.NORM_L2SQR)
    return (down + cv2.norm(smooth[:, 1:], smooth[:, :-1], cv2.NORM_L2SQR)) / small.size


def view_shift_px(before: Floats, after: Floats) -> NDArray[np.float64] | None:
    """How far the view moved over the slide, up to a third of its size; None if it is unknown."""
    row, column = after.shape[0] // 3, after.shape[1] // 3
    middle = after[row:-row, column:-column]
    if not np.ptp(middle):
        return None
    likeness = np.asarray(cv2.matchTemplate(before, middle, cv2.TM_CCOEFF_NORMED))
    _, best, _, (x, y) = cv2.minMaxLoc(likeness)
    if best < _LEAST_LIKENESS or not (0 < x < 2 * column and 0 < y < 2 * row):
        return None
    fine = vertex(*likeness[y, x - 1 : x + 2]), vertex(*likeness[y - 1 : y + 2, x])
    return np.array([x - column + fine[0], y - row + fine[1]], np.float64)


def vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three evenly spaced values tops, in steps from the middle one."""
    bend = 2 * peak - before - after
    return float((after - before) / (2 * bend)) if bend > 0 else 0.0
