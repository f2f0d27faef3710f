"""Autofocus, and the map that makes most of it needless."""

import math
import statistics
from collections.abc import Callable
from functools import cache

import numpy as np

from smearscope.scanning.looks import crispness, sharpness, vertex
from smearscope_device.motion import Focus, Span, clamp
from smearscope_device.protocols import Pixels, Point

_SWEEP_STEP_UM, _FINE_STEP_UM = 4.0, 0.8
_FIRST_REACH_UM, _LATER_REACH_UM = 100.0, 20.0
_MOST_FINE_STEPS = 6
# How much a sweep's best must beat its worst, and a peak both its flanks.
_SWEEP_GAIN, _PEAK_GAIN = 1.5, 1.15
_FLANK_UM = 2.4
_MAP_SPACING_UM = 600.0
_NEEDLESS_MOVE_UM = 0.15
_LOST_CRISPNESS = 0.85


class FocusMap:
    """A slide's tilt is a plane through the known points. The nearest of them supply its warp."""

    def __init__(self) -> None:
        self.points_um: list[tuple[float, float, float]] = []

    def z_um(self, x_um: float, y_um: float) -> float:
        points_um = np.array(self.points_um)
        middle_um = points_um.mean(axis=0)
        offsets_um, heights_um = np.hsplit(points_um - middle_um, [2])
        # The ridge leaves the plane level in a direction that no point has explored.
        gram = offsets_um.T @ offsets_um + 50.0**2 * np.eye(2)
        slopes = np.linalg.solve(gram, offsets_um.T @ heights_um[:, 0])
        here_um = np.array([x_um, y_um]) - middle_um[:2]
        weights = 1 / (((offsets_um - here_um) ** 2).sum(axis=1) + 1) ** 2
        warp_um = np.average(heights_um[:, 0] - offsets_um @ slopes, weights=weights)
        return float(middle_um[2] + here_um @ slopes + warp_um)


class Autofocus:
    """`look` takes a frame in transmitted light."""

    def __init__(self, focus: Focus, look: Callable[[], Pixels], pixel_size_um: float) -> None:
        self._focus, self._look, self._pixel_size_um = focus, look, pixel_size_um
        self.map = FocusMap()
        self._tried_um: list[Point] = []
        self._crispness_in_focus: list[float] = []
        self._z_um = math.inf

    def approach(self, position_um: Point) -> None:
        """Goes to the height that the map gives. Call it before the stage moves."""
        z_um = self.map.z_um(*position_um) if self.map.points_um else self._focus.start_um
        if abs((z_um := clamp(z_um, self._focus.limits_um)) - self._z_um) > _NEEDLESS_MOVE_UM:
            self._move(z_um)

    def arrive(self, position_um: Point) -> None:
        """Searches for the focus here, unless that was done near by."""
        if all(math.dist(position_um, tried) > _MAP_SPACING_UM for tried in self._tried_um):
            self.search(position_um)

    def is_lost(self, pixels: Pixels) -> bool:
        """Also true until a focus has been found."""
        usual = statistics.median_high(self._crispness_in_focus or [math.inf])
        return crispness(pixels, self._pixel_size_um) < _LOST_CRISPNESS * usual

    def search(self, position_um: Point) -> bool:
        """False, and back at the height where it began, if nothing comes into focus."""

        @cache
        def score(z_um: float) -> float:
            self._move(z_um)
            return max(sharpness(self._look(), self._pixel_size_um), 1e-12)

        self._tried_um.append(position_um)
        start_um, limits_um = self._z_um, self._focus.limits_um
        reach_um = _LATER_REACH_UM if self.map.points_um else _FIRST_REACH_UM
        best_um = _climb(score, start_um, limits_um) if self.map.points_um else None
        if best_um is None:
            low_um, high_um = (clamp(start_um + way, limits_um) for way in (-reach_um, reach_um))
            count = max(math.ceil((high_um - low_um) / _SWEEP_STEP_UM), 2) + 1
            sweep = {z_um: score(z_um) for z_um in np.linspace(low_um, high_um, count).tolist()}
            if max(sweep.values()) > _SWEEP_GAIN * min(sweep.values()):
                best_um = _climb(score, max(sweep, key=score), limits_um)
        self._move(start_um if best_um is None else best_um)
        if best_um is not None:
            self.map.points_um.append((*position_um, best_um))
            self._crispness_in_focus.append(crispness(self._look(), self._pixel_size_um))
        return best_um is not None

    def _move(self, z_um: float) -> None:
        self._focus.move_to(z_um)
        self._z_um = z_um


def _climb(score: Callable[[float], float], start_um: float, limits_um: Span) -> float | None:
    """The nearest clear peak that lies inside the limits."""
    middle = 0
    for _ in range(_MOST_FINE_STEPS):
        heights_um = [clamp(start_um + (middle + k) * _FINE_STEP_UM, limits_um) for k in (-1, 0, 1)]
        below, here, above = map(score, heights_um)
        if here >= max(below, above):
            # Far from the focus the slope is so slight that noise makes peaks of its own.
            flanks_um = (clamp(heights_um[1] + way, limits_um) for way in (-_FLANK_UM, _FLANK_UM))
            if here < _PEAK_GAIN * max(map(score, flanks_um)):
                return None
            # The sharpness falls as a Lorentzian, whose inverse is a parabola.
            fine_um = vertex(-1 / below, -1 / here, -1 / above) * _FINE_STEP_UM
            return clamp(heights_um[1] + fine_um, limits_um)
        middle += 1 if above > below else -1
    return None
