"""Where the stage goes."""

import math
from itertools import batched

import numpy as np

from smearscope_device.calibration import Calibration
from smearscope_device.motion import Span
from smearscope_device.protocols import Point

type Area = tuple[Span, Span]

# Wider than a white cell, so that each is whole in some field.
_OVERLAP_UM = 26.0
_BAND_FIELDS = 4


def step_um(calibration: Calibration) -> list[float]:
    """Between fields, along each of the stage's axes. The camera may be turned against them."""
    to_image = np.abs(calibration.stage_to_image)
    room_um = np.maximum(calibration.field_size_um - _OVERLAP_UM, calibration.field_size_um / 2)
    return list((room_um[:, None] / np.maximum(to_image, 1e-9)).min(axis=0).tolist())


def battlement(area_um: Area, calibration: Calibration) -> list[Point]:
    """Along the area's longer side: a few fields in, one on, the same few out, one on.

    Large cells gather at a smear's edges, so a count must sample edge and middle alike. When a
    band ends, the next comes back beside it, until the whole area is covered.
    """
    xs, ys = (
        np.linspace(low, high, math.ceil((high - low) / step - 1e-9) + 1).tolist()
        for (low, high), step in zip(area_um, step_um(calibration), strict=True)
    )
    is_wide = len(xs) >= len(ys)
    along, across = (xs, ys) if is_wide else (ys, xs)
    return [
        (on, inwards) if is_wide else (inwards, on)
        for number, band in enumerate(batched(across, _BAND_FIELDS))
        for tooth, on in enumerate(along[:: -1 if number % 2 else 1])
        for inwards in band[:: -1 if tooth % 2 else 1]
    ]
