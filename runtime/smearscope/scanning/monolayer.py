"""Finds the part of a smear between its thick end and its feathered edge."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from smearscope.scanning.looks import brightness, cover
from smearscope.scanning.path import Area
from smearscope_device.calibration import Floats
from smearscope_device.frames import sampled
from smearscope_device.motion import Span
from smearscope_device.protocols import Pixels, Point

# The share of a view that cells cover where they lie side by side.
_MONOLAYER_COVER = (0.15, 0.7)
_PROBES = (13, 5)


def find_monolayer(
    look_at: Callable[[Point], Pixels], area_um: Area, step_um: Sequence[float]
) -> Area:
    """Probes along the area's longer side, then across what that leaves.

    A side on which no probe finds a monolayer is left whole, for the quality gate to judge.
    """
    spans = list(area_um)
    views: list[Floats] = []

    def probe(axis: int, along_um: float) -> Floats:
        x_um, y_um = (along_um if k == axis else sum(spans[k]) / 2 for k in (0, 1))
        views.append(sampled(look_at((x_um, y_um))))
        return views[-1]

    def is_monolayer(view: Floats) -> bool:
        # The thick end shows no glass, so its level comes from the brightest view.
        glass = max(map(brightness, views))
        return _MONOLAYER_COVER[0] < cover(view, glass) < _MONOLAYER_COVER[1]

    def edge_um(axis: int, inside_um: float, outside_um: float) -> float:
        while abs(outside_um - inside_um) > step_um[axis]:
            middle_um = (inside_um + outside_um) / 2
            if is_monolayer(probe(axis, middle_um)):
                inside_um = middle_um
            else:
                outside_um = middle_um
        return inside_um

    longer_first = sorted((0, 1), key=lambda axis: -_length(area_um[axis]))
    for axis, most in zip(longer_first, _PROBES, strict=True):
        count = min(math.ceil(_length(spans[axis]) / step_um[axis]) + 1, most)
        stops_um = np.linspace(*spans[axis], count).tolist()
        seen = [probe(axis, stop_um) for stop_um in stops_um]
        runs = groupby(range(count), [is_monolayer(view) for view in seen].__getitem__)
        if run := max((list(run) for is_good, run in runs if is_good), key=len, default=None):
            spans[axis] = (
                edge_um(axis, stops_um[run[0]], stops_um[max(run[0] - 1, 0)]),
                edge_um(axis, stops_um[run[-1]], stops_um[min(run[-1] + 1, count - 1)]),
            )
    return spans[0], spans[1]


def _length(span: Span) -> float:
    return span[1] - span[0]
