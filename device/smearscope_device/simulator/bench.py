"""The simulated microscope's hidden state, and the light that reaches its camera."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_device.calibration import Floats, Ring
from smearscope_device.protocols import TDR_CHANNELS, Point
from smearscope_device.simulator.optics import complex_field, interfere
from smearscope_device.simulator.smear import Slide

SLM_SIZE_PX = (160, 120)
_CENTRED_RING = Ring(80, 60, 30, 36)
_BLUR_PER_DEFOCUS = 0.35


@dataclass(frozen=True)
class SimulatorSettings:
    """`bits` is 8 or 16. `repeats` lays the slide side by side, for an area too large to draw."""

    field_size_um: Point = (160.0, 120.0)
    exposure_s: float = 0.010
    frame_s: float = 1 / 30
    slm_settle_s: float = 0.030
    stage_step_s: float = 0.150
    focus_step_s: float = 0.040
    filter_step_s: float = 0.100
    glass_photons: float = 5000
    bits: int = 16
    is_triggered: bool = True
    has_slm: bool = True
    has_focus: bool = False
    repeats: tuple[int, int] = (1, 1)


@dataclass(frozen=True)
class Flaws:
    """What calibration, autofocus and registration have to find out. The defaults are ideal."""

    lamp: float = 1.0
    colour_cast: tuple[float, float, float] = (1.0, 1.0, 1.0)
    corner_shading: float = 0.0
    dark_share: float = 0.0
    gamma: float = 1.0
    is_mirrored: bool = False
    ring: Ring = _CENTRED_RING
    slm_range_rad: float = 2 * math.pi * 255 / 256
    slm_curve: float = 1.0
    stage_error_um: float = 0.0
    focus_um: float = 0.0
    tilt: Point = (0.0, 0.0)
    warp_um: float = 0.0

    def delay_rad(self) -> NDArray[np.float64]:
        """At each grey."""
        return self.slm_range_rad * np.linspace(0, 1, 256) ** self.slm_curve

    def sharp_at_um(self, x_um: float, y_um: float) -> float:
        warp_um = self.warp_um * math.sin(x_um / 700) * math.cos(y_um / 900)
        return self.focus_um + self.tilt[0] * x_um + self.tilt[1] * y_um + warp_um


USUAL_FLAWS = Flaws(
    lamp=0.55,
    colour_cast=(1.15, 1.0, 0.7),
    corner_shading=0.3,
    dark_share=0.01,
    is_mirrored=True,
    ring=Ring(91, 53, 27, 34),
    slm_range_rad=2.3 * math.pi,
    slm_curve=1.4,
    stage_error_um=3.0,
    focus_um=4.0,
    tilt=(0.003, -0.002),
    warp_um=1.0,
)


class Bench:
    """`glow` holds the TDR channels of a fluorescent slide."""

    def __init__(
        self,
        slide: Slide,
        settings: SimulatorSettings,
        flaws: Flaws,
        glow: Mapping[str, Floats] | None = None,
    ) -> None:
        self.slide, self.settings, self.flaws, self.glow = slide, settings, flaws, glow
        area_px = np.array(slide.phase_rad.shape[::-1]) * settings.repeats
        wanted_px = np.array(settings.field_size_um) / slide.pixel_size_um
        width_px, height_px = np.minimum(wanted_px.round().astype(int), area_px).tolist()
        self.field_size_px = (width_px, height_px)
        self.travel_um: list[float] = (
            (area_px - self.field_size_px) * slide.pixel_size_um
        ).tolist()
        self.corner_px, self.z_um = (0, 0), 0.0
        self.is_lamp_on, self.lamp, self.channel = False, flaws.lamp, TDR_CHANNELS[0]
        across, down = np.linspace(-1, 1, width_px), np.linspace(-1, 1, height_px)[:, None]
        shading = 1 - flaws.corner_shading * (across**2 + down**2) / 2
        self.shading = (shading[..., None] * flaws.colour_cast).astype(np.float32)
        self._in_view: tuple[object, list[Floats]] = (None, [])

    @property
    def position_um(self) -> Point:
        return (
            self.corner_px[0] * self.slide.pixel_size_um,
            self.corner_px[1] * self.slide.pixel_size_um,
        )

    @property
    def defocus_um(self) -> float:
        return self.z_um - self.flaws.sharp_at_um(*self.position_um)

    def switch(self, on: bool) -> None:
        self.is_lamp_on = on

    def put(self, slide: Slide) -> None:
        """Another slide, or the same one under another objective."""
        self.slide, self._in_view = slide, (None, [])

    def intensity(self, cos: float, sin: float, exposure: float) -> Floats:
        """With the means, over the ring, of the cosine and sine of the SLM's delay."""
        level = self.lamp * self.is_lamp_on * exposure
        steady, *swings = self.terms()
        if not swings:
            return steady * np.float32(level)
        light = cv2.addWeighted(steady, level, swings[0], level * cos, 0)
        return np.maximum(cv2.scaleAdd(swings[1], level * sin, light), 0, dtype=np.float32)

    def terms(self) -> list[Floats]:
        """The steady part of the view and, with an SLM, the parts that go as cosine and sine."""
        blur_um = round(abs(self.defocus_um) * _BLUR_PER_DEFOCUS, 2) * self.settings.has_focus
        if self._in_view[0] != (key := (self.corner_px, blur_um, self.channel)):
            terms = [blurred(term, blur_um / self.slide.pixel_size_um) for term in self._sharp()]
            if self.flaws.is_mirrored:
                terms = [term[:, ::-1] for term in terms]
            shading = self.shading if terms[0].ndim == 3 else self.shading[..., 1]
            self._in_view = (key, [term * shading for term in terms])
        return self._in_view[1]

    def _sharp(self) -> list[Floats]:
        if self.glow:
            return [self._window(self.glow[self.channel])]
        transmittance = np.asarray(self._window(self.slide.rgb) / np.float32(255), np.float32)
        if not self.settings.has_slm:
            return [transmittance]
        field = complex_field(transmittance, self._window(self.slide.phase_rad))
        steady = np.asarray((transmittance + interfere(field, math.pi)) / 2, np.float32)
        return [steady, transmittance - steady, interfere(field, math.pi / 2) - steady]

    def _window[T: np.generic](self, whole: NDArray[T]) -> NDArray[T]:
        (column, row), (width_px, height_px) = self.corner_px, self.field_size_px
        rows = whole.take(np.arange(row, row + height_px), axis=0, mode="wrap")
        return rows.take(np.arange(column, column + width_px), axis=1, mode="wrap")


def blurred(image: Floats, sigma_px: float) -> Floats:
    if sigma_px < 0.3:
        return image
    if sigma_px < 3:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px), np.float32)
    # Three boxes are nearly a Gaussian, and cost the same at any width.
    for _ in range(3):
        image = np.asarray(cv2.blur(image, (2 * round(sigma_px) + 1,) * 2), np.float32)
    return image
