"""The pixel size, from a stage micrometer or from moves of the stage."""

import math
from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.signal import find_peaks

from smearscope.scanning.looks import thumbnail, vertex, view_shift_px
from smearscope_device.calibration import Matrix
from smearscope_device.frames import green
from smearscope_device.motion import Stage
from smearscope_device.protocols import DeviceError, Pixels

_FIRST_MOVE_UM = 8.0
_MOST_SKEW = 1.05
_LEAST_LINES = 4


def pixel_size_from_micrometer(pixels: Pixels, pitch_um: float) -> float:
    """The lines may run any way, and need not fill the view."""
    profile = _across_lines(green(pixels).astype(np.float32))
    profile -= cv2.GaussianBlur(profile[None], (0, 0), len(profile) / 20)[0]
    likeness = np.correlate(profile, profile, "full")[len(profile) - 1 :]
    likeness /= max(likeness[0], 1e-9)
    lags, _ = find_peaks(likeness, height=0.25, prominence=0.25)
    lags = lags[:8]
    if len(lags) >= _LEAST_LINES - 1:
        fine_px = np.array([lag + vertex(*likeness[lag - 1 : lag + 2]) for lag in lags])
        orders = np.arange(1, len(lags) + 1)
        pitch_px = float(fine_px @ orders / (orders @ orders))
        if np.abs(fine_px - orders * pitch_px).max() < 0.05 * pitch_px:
            return pitch_um / pitch_px
    raise DeviceError("no evenly ruled lines are in view: focus on six or more of them")


def scale_from_moves(stage: Stage, look: Callable[[], Pixels]) -> tuple[float, Matrix]:
    """On a smear: the pixel size, and how the image's axes lie against the stage's."""
    px_per_um = np.column_stack([_px_per_um(stage, look, axis) for axis in (0, 1)])
    left, stretches, right = np.linalg.svd(px_per_um)
    if not stretches[0] <= _MOST_SKEW * stretches[1]:
        raise DeviceError(
            "the stage's two axes give different scales, or are not square: "
            "check its steps per millimetre"
        )
    (xx, xy), (yx, yy) = (left @ right).tolist()
    return 1 / float(stretches.mean()), ((xx, xy), (yx, yy))


def _px_per_um(stage: Stage, look: Callable[[], Pixels], axis: int) -> NDArray[np.float64]:
    """A short move finds the scale roughly. Then long ones, all one way because of backlash."""
    low_um, high_um = stage.limits_um[axis]

    def rate(move_um: float, moves: int) -> NDArray[np.float64]:
        move_um = min(move_um, (high_um - low_um) / (moves + 2))
        views = []
        for number in range(moves + 2):
            position_um = list(stage.middle_um)
            position_um[axis] += (number - (moves + 1) / 2) * move_um
            stage.move_to(*stage.nearest_um(*position_um))
            views.append(thumbnail(look(), 2))
        shifts_px = [view_shift_px(*pair) for pair in pairwise(views[1:])]
        known_px = [2 * shift_px for shift_px in shifts_px if shift_px is not None]
        if len(known_px) < moves or np.hypot(*np.sum(known_px, axis=0)) < 2:
            raise DeviceError(
                f"the view did not follow the stage along {'xy'[axis]}: "
                "focus on cells, and check that the stage moves"
            )
        places_px = np.cumsum([np.zeros(2), *known_px], axis=0)
        return np.asarray(np.polyfit(np.arange(moves + 1) * move_um, places_px, 1)[0])

    rough = float(np.hypot(*rate(_FIRST_MOVE_UM, 4)))
    return rate(0.18 * min(look().shape[:2]) / rough, 12)


def _across_lines(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean along the lines, whose direction is the one in which the picture changes least."""
    smooth = cv2.GaussianBlur(plane, (0, 0), 2)
    dx, dy = cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1)
    turn_rad = math.atan2(2 * float((dx * dy).mean()), float((dx**2 - dy**2).mean())) / 2
    rows, columns = np.indices(plane.shape)
    across_px = columns * math.cos(turn_rad) + rows * math.sin(turn_rad)
    bins = (across_px - across_px.min()).round().astype(int).ravel()
    sizes = np.bincount(bins)
    profile = np.bincount(bins, plane.ravel()) / np.maximum(sizes, 1)
    is_long = np.flatnonzero(sizes > sizes.max() / 4)
    return np.asarray(profile[is_long[0] : is_long[-1] + 1], np.float32)
