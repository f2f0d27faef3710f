"""What is known about one objective on one microscope, and how it corrects a frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_device.protocols import Pixels, Point

type Floats = NDArray[np.float32]
type Matrix = tuple[Point, Point]

ALIGNED: Matrix = ((1.0, 0.0), (0.0, 1.0))
# Bare glass after correction. Sixteen bits leave room for shifted frames, four times as bright.
_GLASS_8_BITS, _GLASS_16_BITS = 235, 14_000


@dataclass(frozen=True)
class Ring:
    """Where the unscattered light crosses the SLM, in the SLM's pixels."""

    x_px: float
    y_px: float
    inner_px: float
    outer_px: float

    def pattern(self, size_px: tuple[int, int], grey: int) -> NDArray[np.uint8]:
        rows, columns = np.ogrid[: size_px[1], : size_px[0]]
        radius_px = np.hypot(columns - self.x_px, rows - self.y_px)
        inside = (radius_px >= self.inner_px) & (radius_px <= self.outer_px)
        return np.where(inside, grey, 0).astype(np.uint8)


@dataclass(frozen=True)
class PhaseSteps:
    """`delay_rad` is the grey-to-phase table: the delay at each of 256 greys, from that at 0.

    `imbalance` is what a sound frame set measures on these optics.
    """

    ring: Ring
    delay_rad: tuple[float, ...]
    settle_s: float
    imbalance: float = 0.0

    @property
    def greys(self) -> list[int]:
        """For each quarter wave of delay. An SLM that advances the light goes round backwards."""
        table_rad = np.array(self.delay_rad)
        quarters = (0, 1, 2, 3) if table_rad[-1] > 0 else (0, -3, -2, -1)
        return [int(np.abs(table_rad - quarter * np.pi / 2).argmin()) for quarter in quarters]


@dataclass(frozen=True, eq=False)
class FlatField:
    """`dark` is in the camera's levels, and `glass` in linear light: (level − dark) ** gamma.

    Dividing each colour by its own `glass` is also the white balance.
    """

    dark: Floats
    glass: Floats
    gamma: float = 1.0

    def corrected(self, pixels: Pixels, is_deep: bool) -> Pixels:
        """Bare glass comes out even and grey; in 16 bits if `is_deep` or the camera is."""
        is_deep = is_deep or pixels.dtype == np.uint16
        level, depth = (_GLASS_16_BITS, cv2.CV_16U) if is_deep else (_GLASS_8_BITS, cv2.CV_8U)
        return np.asarray(cv2.multiply(self._linear(pixels), self._gain, scale=level, dtype=depth))

    def corrected_glow(self, pixels: Pixels) -> Pixels:
        """Fluorescence has no glass to go by, so it keeps its level and loses only the shading."""
        level = float(self.glass.mean()) * float(np.iinfo(pixels.dtype).max) ** (1 - self.gamma)
        depth = cv2.CV_16U if pixels.dtype == np.uint16 else cv2.CV_8U
        return np.asarray(cv2.multiply(self._linear(pixels), self._gain, scale=level, dtype=depth))

    def _linear(self, pixels: Pixels) -> Floats:
        light = np.asarray(cv2.subtract(pixels, self.dark, dtype=cv2.CV_32F), np.float32)
        return light if self.gamma == 1 else np.maximum(light, 0) ** np.float32(self.gamma)

    @cached_property
    def _gain(self) -> Floats:
        # Outside an eyepiece's circle there is no light to restore, only noise.
        brightest = self.glass.max(axis=(0, 1))
        return np.asarray(1 / np.where(self.glass > 0.2 * brightest, self.glass, brightest))


@dataclass(frozen=True)
class Calibration:
    """`name` is empty for the ideal simulator, which needs no calibrating.

    `stage_to_image` turns a move of the stage into the move of the view, along the image's axes.
    """

    pixel_size_um: float
    field_size_px: tuple[int, int]
    exposure_ms: float
    name: str = ""
    pixel_size_source: str = "calibrated"
    stage_to_image: Matrix = ALIGNED
    flat: FlatField | None = None
    steps: PhaseSteps | None = None

    @property
    def field_size_um(self) -> NDArray[np.float64]:
        return np.array(self.field_size_px, np.float64) * self.pixel_size_um

    def corrected(self, pixels: Pixels) -> Pixels:
        return self.flat.corrected(pixels, self.steps is not None) if self.flat else pixels
