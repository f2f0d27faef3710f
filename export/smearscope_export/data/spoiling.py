"""Unfit fields made from fit ones, to measure the quality gate."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_export.data.imaging import white_of

type Rgb = NDArray[np.uint8]
type Spoiler = Callable[[Rgb, float, np.random.Generator], NDArray[np.generic]]


def _thick(rgb: Rgb, _: float, rng: np.random.Generator) -> NDArray[np.generic]:
    """Five layers of the same cells."""
    white = white_of(rgb)
    layers = [np.roll(rgb / white, rng.integers(0, 1000, 2), (0, 1)) for _ in range(5)]
    return np.asarray(white * np.prod(layers, axis=0))


_SPOILERS: dict[str, Spoiler] = {
    "blank": lambda rgb, _, rng: 0.9 * white_of(rgb) + rng.normal(0, 2, rgb.shape),
    "black": lambda rgb, _, rng: rgb * 0.04 + rng.normal(0, 1.5, rgb.shape),
    "noisy": lambda rgb, _, rng: rgb + rng.normal(0, 60, rgb.shape),
    "blurred": lambda rgb, pixel_size_um, _: cv2.GaussianBlur(rgb, (0, 0), 1.2 / pixel_size_um),
    "overexposed": lambda rgb, _, __: rgb * (2 * 255 / white_of(rgb).mean()),
    "thick": _thick,
}
FAULTS = tuple(_SPOILERS)


def spoil(rgb: Rgb, pixel_size_um: float, fault: str, rng: np.random.Generator) -> Rgb:
    spoilt = np.asarray(_SPOILERS[fault](rgb, pixel_size_um, rng), np.float32)
    return spoilt.round().clip(0, 255).astype(np.uint8)
