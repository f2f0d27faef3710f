"""What the simulator knows and a scan does not, for tests and benchmarks to judge it by."""

import cmath
from collections import Counter
from collections.abc import Sequence

from smearscope_device.protocols import Pixels, Point
from smearscope_device.simulator.devices import SimulatedCamera
from smearscope_device.simulator.hand import Stop
from smearscope_device.simulator.smear import Slide

MOST_STEP_ERROR_RAD, MOST_LAMP_SPREAD = 0.15, 0.05


def is_true_set(camera: SimulatedCamera, frames: Sequence[Pixels]) -> bool:
    """Whether these frames were exposed here, at their steps, under one lamp."""
    truths = [truth for frame in frames for truth in camera.exposures if truth.pixels is frame]
    if len(truths) != len(frames):
        return False
    lamps = [truth.lamp for truth in truths]
    return min(lamps) > (1 - MOST_LAMP_SPREAD) * max(lamps) and all(
        truth.corner_px == camera.bench.corner_px
        and abs(cmath.phase(truth.turn / 1j**step)) < MOST_STEP_ERROR_RAD
        for step, truth in enumerate(truths)
    )


def shown(slide: Slide, stops: Sequence[Stop], field_size_um: Point) -> Counter[str]:
    """The drawn cells whose centres were in view at some stop."""
    return Counter(
        cell.label
        for cell in slide.cells
        if any(
            0 <= cell.x_um - stop.x_um < field_size_um[0]
            and 0 <= cell.y_um - stop.y_um < field_size_um[1]
            for stop in stops
        )
    )
