"""The video of a slide that is moved by hand: it shakes, and blurs as it moves."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_device.calibration import Calibration
from smearscope_device.microscope import Devices, Microscope
from smearscope_device.protocols import DeviceError, Frame
from smearscope_device.simulator.bench import blurred
from smearscope_device.simulator.devices import VirtualClock
from smearscope_device.simulator.microscope import UNVALIDATED
from smearscope_device.simulator.sensor import Sensor
from smearscope_device.simulator.smear import Slide

_FRAME_S, _EXPOSURE_S = 1 / 30, 0.010
_SHAKE_UM = 0.25


@dataclass(frozen=True)
class Stop:
    """A place where the view's top left corner comes to rest. `blur_um` is bad focus there."""

    x_um: float
    y_um: float
    travel_s: float = 0.4
    rest_s: float = 0.4
    blur_um: float = 0.0


class HandVideo:
    is_triggered = False

    def __init__(
        self, slide: Slide, size_px: tuple[int, int], stops: Sequence[Stop], clock: VirtualClock
    ) -> None:
        self.slide, self.size_px, self._clock = slide, size_px, clock
        self._rng, self._sensor = np.random.default_rng(0), Sensor()
        self._poses = enumerate(_poses(stops))

    def lock_exposure(self, exposure_ms: float) -> float:
        return exposure_ms

    def capture(self, timeout_s: float) -> Frame:
        if (pose := next(self._poses, None)) is None:
            raise DeviceError("the simulated video ended")
        sequence, (corner_um, speed_um_s, blur_um) = pose
        corner_um = corner_um + self._rng.normal(0, _SHAKE_UM, 2)
        smear_px = speed_um_s * _EXPOSURE_S / self.slide.pixel_size_um
        middle_px = corner_um / self.slide.pixel_size_um + (np.array(self.size_px) - 1) / 2
        shares = np.linspace(-0.5, 0.5, 2 * min(int(np.hypot(*smear_px) / 4), 4) + 1)
        light = np.zeros((*self.size_px[::-1], 3), np.float32)
        for share in shares - shares.mean():
            centre_px = (middle_px + share * smear_px).tolist()
            light += cv2.getRectSubPix(self.slide.rgb, self.size_px, centre_px)
        light = blurred(light / np.float32(255 * len(shares)), blur_um / self.slide.pixel_size_um)
        exposed_at_s = self._clock.now_s
        self._clock.sleep(_FRAME_S)
        return Frame(self._sensor.read(light, 3000, 8, 1.0), sequence, exposed_at_s)

    def flush(self) -> None:
        """It has no buffer."""


def hand_driven_microscope(
    slide: Slide, stops: Sequence[Stop], field_size_um: tuple[float, float] = (160.0, 120.0)
) -> Microscope:
    width_px, height_px = (round(side_um / slide.pixel_size_um) for side_um in field_size_um)
    clock = VirtualClock()
    video = HandVideo(slide, (width_px, height_px), stops, clock)
    calibration = Calibration(
        slide.pixel_size_um, video.size_px, _EXPOSURE_S * 1000, pixel_size_source="given"
    )
    return Microscope(Devices(video, clock, unvalidated=UNVALIDATED), calibration)


def wandering(
    travel_um: Sequence[float], field_size_um: Sequence[float], rng: np.random.Generator
) -> list[Stop]:
    """Rows to and fro in uneven steps. Now and then it goes back, jerks, or needs refocusing."""
    stops: list[Stop] = []
    rows = math.ceil(travel_um[1] / (0.85 * field_size_um[1])) + 1
    for row, y_um in enumerate(np.linspace(0, travel_um[1], rows).tolist()):
        along_um = [0.0]
        while along_um[-1] < travel_um[0]:
            step_um = rng.uniform(0.5, 1.05) * field_size_um[0]
            along_um.append(min(along_um[-1] + step_um, travel_um[0]))
        for x_um in along_um[:: -1 if row % 2 else 1]:
            here_um = (x_um, float(np.clip(y_um + rng.normal(0, 5), 0, travel_um[1])))
            if rng.random() < 0.15:
                stops.append(Stop(*here_um, blur_um=1.6))
            stops.append(Stop(*here_um, travel_s=0.07 if rng.random() < 0.15 else 0.4))
            if rng.random() < 0.25:
                stops.append(stops[rng.integers(max(len(stops) - 4, 0), len(stops))])
    return stops


def _poses(
    stops: Sequence[Stop],
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64], float]]:
    """For each frame: the position, the speed and the blur. A move starts and ends gently."""
    start_um = np.array([stops[0].x_um, stops[0].y_um])
    for stop in stops:
        way_um = np.array([stop.x_um, stop.y_um]) - start_um
        for angle in np.arange(_FRAME_S, stop.travel_s, _FRAME_S) * np.pi / stop.travel_s:
            speed_um_s = way_um * np.sin(angle) * np.pi / 2 / stop.travel_s
            yield start_um + way_um * (1 - np.cos(angle)) / 2, speed_um_s, stop.blur_um
        start_um = start_um + way_um
        for _ in range(round(stop.rest_s / _FRAME_S)):
            yield start_um, np.zeros(2), stop.blur_um
