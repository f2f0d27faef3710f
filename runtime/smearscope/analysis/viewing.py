"""Every mode becomes one stained view: the image itself, or one that a network paints."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.field import Channels
from smearscope.analysis.tiling import TileGrid
from smearscope.backends.protocol import Backend, Floats
from smearscope.errors import InputError
from smearscope.images import checked_phase, checked_pixels, eight_bit, sparse_sample, stained_view
from smearscope.optics.false_colour import phase_picture, tdr_picture
from smearscope.optics.phase import checked_frames
from smearscope_device.protocols import Pixels

# Stained red cells absorb this much more green than red and blue; unstained ones, less.
_LEAST_STAIN_DENSITY = 0.05


@dataclass(frozen=True)
class Inputs:
    """`picture` is the stained view, or for "phase" and "tdr" the false colour to paint from."""

    mode: str
    picture: NDArray[np.uint8]
    frames: Sequence[Pixels] = ()
    phase_rad: Floats | None = None
    # Transmission, DAPI and red in 8 bits, as they are measured.
    planes: NDArray[np.uint8] | None = None


def read_channels(channels: Channels) -> Inputs:
    match dict(channels):
        case {"rgb": rgb, **others} if not others:
            return Inputs("brightfield", stained_view(checked_pixels(np.asarray(rgb))))
        case {"frames": frames, **others} if not others:
            checked = checked_frames(list(frames))
            return Inputs("cslim", stained_view(checked[0]), checked)
        case {"phase": phase_rad, **others} if not others:
            return phase_inputs(checked_phase(np.asarray(phase_rad)))
        case {"transmission": transmission, "dapi": dapi, "red": red, **others} if not others:
            mono = [_mono(checked_pixels(np.asarray(each))) for each in (transmission, dapi, red)]
            if len({plane.shape for plane in mono}) > 1:
                shapes = ", ".join(str(plane.shape) for plane in mono)
                raise InputError(f"transmission, DAPI and red must be one size, not {shapes}")
            _check_order(mono)
            return Inputs("tdr", tdr_picture(*mono), planes=np.dstack(list(map(eight_bit, mono))))
    raise InputError(
        'a field has "rgb"; or "frames"; or "phase"; or "transmission", "dapi" and "red"; '
        f"not {list(channels)}"
    )


def phase_inputs(phase_rad: Floats) -> Inputs:
    return Inputs("phase", phase_picture(phase_rad), phase_rad=phase_rad)


def _mono(pixels: Pixels) -> Pixels:
    if pixels.ndim == 2:
        return pixels
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), pixels.dtype)


def _check_order(planes: Sequence[Pixels]) -> None:
    """Most of a transmission image is near its brightest, and most of a fluorescent one is not."""
    levels = (np.percentile(sparse_sample(plane, 20_000), [0.5, 50, 99.5]) for plane in planes)
    first, *others = ((middle - low) / max(high - low, 1) for low, middle, high in levels)
    if first < 0.3 and max(others) > 0.7:
        raise InputError("the channels are not in the order transmission, DAPI, red")


def shows_stain(view: NDArray[np.uint8]) -> bool:
    sample = np.ascontiguousarray(sparse_sample(view, 100_000))
    red, green, blue = np.moveaxis(np.log(cv2.blur(sample.astype(np.float32), (3, 3)) + 6), 2, 0)
    low, high = np.percentile((red + blue) / 2 - green, [5, 99.8])
    return bool(high - low > _LEAST_STAIN_DENSITY)


def paint(
    backend: Backend, graph: str, size_px: tuple[int, int], step_px: float
) -> NDArray[np.uint8]:
    """The stained view of the loaded picture, at the picture's own size."""
    grid = TileGrid((0, 0, *size_px), step_px)
    painted = np.empty((*grid.size[::-1], 3), np.uint8)
    for x0, y0, x1, y1 in grid.tiles():
        window, (left, top) = grid.window((x0, y0, x1, y1))
        tile = backend.run_on_tile(graph, window)["view"][0]
        painted[y0:y1, x0:x1] = tile[y0 - top : y1 - top, x0 - left : x1 - left]
    # Steps past the picture's edge were padding, and must not bleed back into it.
    width, height = (max(round(side / step_px), 1) for side in size_px)
    shift = (step_px - 1) / 2
    to_view = np.array([[step_px, 0, shift], [0, step_px, shift]])
    view = cv2.warpAffine(
        painted[:height, :width], to_view, size_px, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(view, np.uint8)
