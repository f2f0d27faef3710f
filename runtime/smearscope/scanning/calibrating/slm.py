"""The ring's place on the SLM, its grey-to-phase table, and how long it takes to settle.

All three are read from a smear in focus: bare glass scatters nothing, so no pattern changes it.
"""

import cmath
import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from smearscope.optics.phase import recover_phase
from smearscope_device.acquisition import disagreement
from smearscope_device.calibration import PhaseSteps, Ring
from smearscope_device.frames import FrameSource, green, sampled
from smearscope_device.protocols import Clock, DeviceError, Pixels, Slm

type Greys = NDArray[np.uint8]

# Longer than any liquid crystal takes.
_PATIENCE_S = 0.3
_WAITS_S: list[float] = np.geomspace(0.002, _PATIENCE_S / 2, 50).tolist()
_SETTLED_RAD = 0.02
_SETTLING_MARGIN = 1.2
_STRIPES = 48
# Well away from a whole wave on any SLM that spans between three quarters of one and two.
_PROBING_GREY = 96
_RING_MARGIN = 0.12
_TRIED_GREYS = [*range(0, 255, 5), 255]


class SlmCalibrator:
    """`corrected` makes a frame flat and linear."""

    def __init__(
        self, slm: Slm, frames: FrameSource, clock: Clock, corrected: Callable[[Pixels], Pixels]
    ) -> None:
        self._slm, self._frames, self._clock, self._corrected = slm, frames, clock, corrected
        self._shape = slm.size_px[::-1]

    def find_ring(self) -> Ring:
        """A narrow stripe changes the picture as much as it covers of the unscattered light."""
        rows, columns = np.indices(self._shape)
        x_px, y_px = (self._light_along(place_px)[0] for place_px in (columns, rows))
        radius_px = np.hypot(columns - x_px, rows - y_px)
        _, (near_px, far_px) = self._light_along(np.minimum(radius_px, min(self._shape) / 2))
        # The ring is evenly lit, so its area grows in step with the share of the light.
        rest2 = (far_px**2 - near_px**2) / 3
        inner_px, outer_px = math.sqrt(max(near_px**2 - rest2, 0)), math.sqrt(far_px**2 + rest2)
        # A pattern a little too wide costs less than one that misses light.
        margin_px = _RING_MARGIN * (outer_px - inner_px)
        return Ring(x_px, y_px, max(inner_px - margin_px, 0), outer_px + margin_px)

    def measure_steps(self, ring: Ring) -> PhaseSteps:
        views = [sampled(self._seen(self._ring(ring, grey))) for grey in _TRIED_GREYS]
        delay_rad = np.interp(range(256), _TRIED_GREYS, _turns_rad(np.array(views, np.float64)))
        if delay_rad[-1] < 1.48 * np.pi:
            raise DeviceError(
                f"the SLM spans {delay_rad[-1] / 2 / np.pi:.2f} of a wave, and three quarters are "
                "needed: check its polariser and its own look-up table"
            )
        steps = PhaseSteps(ring, tuple(delay_rad.tolist()), _PATIENCE_S)
        # Cells delay light. If they seem to advance it, the greys run the other way.
        if np.sin(recover_phase([green(each) for each in self._frame_set(steps)])).mean() < 0:
            steps = replace(steps, delay_rad=tuple((-delay_rad).tolist()))
        frames = self._frame_set(steps)
        flicker, imbalance = disagreement(frames, 1)
        if imbalance > 0.15 or flicker > 0.03:
            raise DeviceError(
                "the four steps do not fit together: check that the slide is still, the lamp "
                "steady, and the SLM's polariser set to change the phase alone"
            )
        return replace(steps, settle_s=self._settle_s(steps, frames), imbalance=imbalance)

    def _light_along(self, place_px: NDArray[np.number]) -> tuple[float, list[float]]:
        """The light's mean place, and the places that have a fifth of it below and above."""
        stripe_px = math.ceil(float(place_px.max()) / _STRIPES)
        stripes = (place_px + 0.5) // stripe_px
        blank = np.zeros(self._shape, np.uint8)
        plain, again = (sampled(self._seen(blank)) for _ in range(2))
        patterns = (np.where(stripes == k, _PROBING_GREY, blank) for k in range(int(stripes.max())))
        changes = np.array([sampled(self._seen(pattern)) - plain for pattern in patterns])
        sizes = np.linalg.norm(changes, axis=1)
        if sizes.max() < 1.2 * np.linalg.norm(again - plain):
            raise DeviceError("the SLM does not change the picture: is it on, with cells in view?")
        light = np.maximum(changes @ changes[sizes.argmax()] - np.sum((again - plain) ** 2) / 2, 0)
        # The strongest stripe also met its own noise.
        light[sizes.argmax()] -= np.sum((again - plain) ** 2) / 2
        light[light < 0.05 * light.max()] = 0
        edges_px = np.arange(len(light) + 1) * stripe_px - 0.5
        shares = np.cumsum([0, *light]) / light.sum()
        mean_px = np.average(edges_px[:-1] + stripe_px / 2, weights=light)
        return float(mean_px), np.interp([0.2, 0.8], shares, edges_px).tolist()

    def _settle_s(self, steps: PhaseSteps, frames: list[Pixels]) -> float:
        """The shortest wait after which the longest jump, either way, is complete."""
        i0, i1, i2, i3 = (sampled(frame).astype(np.float64) for frame in frames)
        basis = np.column_stack([i0 - i2, i1 - i3]) / 2
        steady = (i0 + i1 + i2 + i3) / 4

        def turn(pixels: Pixels) -> complex:
            return complex(*np.linalg.lstsq(basis, sampled(pixels) - steady)[0])

        def is_settled(start: int, end: int, wait_s: float) -> bool:
            self._seen(self._ring(steps.ring, steps.greys[start]))
            pattern = self._ring(steps.ring, steps.greys[end])
            early, late = self._seen(pattern, wait_s), self._seen(pattern)
            return abs(cmath.phase(turn(early) / turn(late))) < _SETTLED_RAD

        low, high = int(np.argmin(steps.greys)), int(np.argmax(steps.greys))
        index = bisect_left(
            _WAITS_S, True, key=lambda s: is_settled(low, high, s) and is_settled(high, low, s)
        )
        if index >= len(_WAITS_S):
            raise DeviceError(f"the SLM takes over {_WAITS_S[-1] * 1000:.0f} ms to settle")
        return _SETTLING_MARGIN * _WAITS_S[index]

    def _frame_set(self, steps: PhaseSteps) -> list[Pixels]:
        return [self._seen(self._ring(steps.ring, grey)) for grey in steps.greys]

    def _ring(self, ring: Ring, grey: int) -> Greys:
        return ring.pattern(self._slm.size_px, grey)

    def _seen(self, pattern: Greys, wait_s: float = _PATIENCE_S) -> Pixels:
        self._slm.show(pattern)
        return self._corrected(self._frames.fresh(self._clock.monotonic() + wait_s))


def _turns_rad(views: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each pixel goes as a cosine of the delay, so together the views go round an ellipse."""
    centred = views - views.mean(axis=0)
    x, y = np.linalg.eigh(centred @ centred.T)[1][:, -2:].T
    a, b, c, d, e = np.linalg.lstsq(np.column_stack([x * x, x * y, y * y, x, y]), x * 0 + 1)[0]
    form = np.array([[a, b / 2], [b / 2, c]])
    if np.linalg.eigvalsh(form).min() <= 0:
        raise DeviceError("the picture does not follow the SLM's greys as a phase would")
    centre = np.linalg.solve(2 * form, [-d, -e])
    round_x, round_y = ((np.column_stack([x, y]) - centre) @ np.linalg.cholesky(form)).T
    turns_rad = np.unwrap(np.arctan2(round_y, round_x))
    return np.asarray((turns_rad - turns_rad[0]) * np.sign(turns_rad[-1] - turns_rad[0]))
