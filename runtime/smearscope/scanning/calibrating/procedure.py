"""The order of a calibration's steps, and what the operator must put in view for each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, Protocol

import numpy as np

from smearscope.errors import InputError
from smearscope.scanning.calibrating import light, scale
from smearscope.scanning.calibrating.slm import SlmCalibrator
from smearscope.scanning.focus import Autofocus
from smearscope_device.calibration import ALIGNED, Calibration, FlatField, Matrix, PhaseSteps
from smearscope_device.frames import FrameSource
from smearscope_device.microscope import Devices
from smearscope_device.protocols import TDR_CHANNELS, DeviceError, Pixels, Slm

type Subject = Literal["glass", "dark", "smear", "micrometer"]

# Of full scale. With an SLM, shifted frames are several times brighter than bare glass.
_GLASS_SHARE, _GLASS_SHARE_WITH_SLM = 0.85, 0.22
_MOST_SCALE_DISAGREEMENT = 0.03
_TRIES = 3


class Operator(Protocol):
    def present(self, subject: Subject) -> None:
        """Returns once that is in view."""

    def tell(self, finding: str) -> None: ...


def calibrate(devices: Devices, operator: Operator, micrometer_um: float | None) -> Calibration:
    """`micrometer_um` is the distance between a stage micrometer's lines, if one is to be used."""
    if micrometer_um is None and devices.stage is None:
        raise InputError(
            "with no motorised stage, the pixel size comes from a stage micrometer: "
            "give the distance between its lines with --micrometer"
        )
    with devices.lit():
        return _Procedure(devices, operator).run(micrometer_um)


class _Procedure:
    def __init__(self, devices: Devices, operator: Operator) -> None:
        self._devices, self._operator = devices, operator
        self._frames = FrameSource(devices.camera, devices.clock)
        self._in_view: Subject | None = None

    def run(self, micrometer_um: float | None) -> Calibration:
        devices, tell = self._devices, self._operator.tell
        if devices.slm:
            devices.slm.show(np.zeros(devices.slm.size_px[::-1], np.uint8))
        if devices.filters:
            devices.filters.select(TDR_CHANNELS[0])
        if devices.focus:
            devices.focus.move_to(devices.focus.start_um)
        if devices.stage:
            devices.stage.move_to(*devices.stage.middle_um)
        exposure_ms, flat = self._light()
        tell(f"Exposure: {exposure_ms:.3g} ms. Dark level: {flat.dark.mean():.1f}.")
        evenness = np.divide(*np.percentile(flat.glass / flat.glass.mean(axis=(0, 1)), [1, 99]))
        tell(f"Flat field: the dimmest part has {evenness:.0%} of the light of the brightest.")
        if gains := light.white_balance(flat):
            tell(f"White balance: red × {gains[0]:.2f}, blue × {gains[2]:.2f}.")

        corrected = partial(flat.corrected, is_deep=True)
        pixel_size_um, stage_to_image = self._scale(corrected, micrometer_um)
        tell(f"Pixel size: {pixel_size_um:.4f} µm.")
        calibration = Calibration(
            pixel_size_um,
            (flat.dark.shape[1], flat.dark.shape[0]),
            exposure_ms,
            stage_to_image=stage_to_image,
            flat=flat,
        )
        if slm := devices.slm:
            steps = self._with("smear", lambda: self._steps(slm, corrected))
            ring = steps.ring
            tell(
                f"Ring: centre ({ring.x_px:.1f}, {ring.y_px:.1f}), "
                f"radii {ring.inner_px:.1f} to {ring.outer_px:.1f} pixels."
            )
            tell(f"Quarter-wave greys: {steps.greys}. Settling: {steps.settle_s * 1000:.0f} ms.")
            calibration = replace(calibration, steps=steps)
        return calibration

    def _light(self) -> tuple[float, FlatField]:
        frames, has_slm = self._frames, self._devices.slm is not None
        share = _GLASS_SHARE_WITH_SLM if has_slm else _GLASS_SHARE
        exposure_ms = self._with("glass", lambda: light.choose_exposure(frames, share))
        dark = self._in_the_dark(lambda: light.measure_dark(frames))
        gamma = self._with("glass", lambda: light.measure_gamma(frames, exposure_ms, dark))
        # Phase needs linear light. A stained view is best left as its camera encodes it.
        if not has_slm:
            gamma = 1.0
        elif gamma != 1:
            self._operator.tell(f"The camera has a gamma of {gamma:.2f}, which will be undone.")
            exposure_ms = light.choose_exposure(frames, share ** (1 / gamma))
        return exposure_ms, self._with("glass", lambda: light.measure_flat(frames, dark, gamma))

    def _scale(
        self, corrected: Callable[[Pixels], Pixels], micrometer_um: float | None
    ) -> tuple[float, Matrix]:
        def look() -> Pixels:
            return corrected(self._frames.fresh())

        def ruled(pitch_um: float) -> float:
            self._autofocus(look)
            return scale.pixel_size_from_micrometer(look(), pitch_um)

        ruled_um = self._with("micrometer", partial(ruled, micrometer_um)) if micrometer_um else 0
        if not (stage := self._devices.stage):
            return ruled_um, ALIGNED

        def moved() -> tuple[float, Matrix]:
            self._autofocus(look)
            return scale.scale_from_moves(stage, look)

        moved_um, stage_to_image = self._with("smear", moved)
        if ruled_um and abs(moved_um / ruled_um - 1) > _MOST_SCALE_DISAGREEMENT:
            raise DeviceError(
                f"the micrometer gives {ruled_um:.4f} µm a pixel and the stage {moved_um:.4f}: "
                "check --micrometer, and the stage's steps per millimetre"
            )
        return ruled_um or moved_um, stage_to_image

    def _steps(self, slm: Slm, corrected: Callable[[Pixels], Pixels]) -> PhaseSteps:
        self._autofocus(lambda: corrected(self._frames.fresh()))
        calibrator = SlmCalibrator(slm, self._frames, self._devices.clock, corrected)
        return calibrator.measure_steps(calibrator.find_ring())

    def _autofocus(self, look: Callable[[], Pixels]) -> None:
        if focus := self._devices.focus:
            # Any usual pixel size serves to find the peak.
            autofocus = Autofocus(focus, look, pixel_size_um=0.2)
            autofocus.approach((0, 0))
            if not autofocus.search((0, 0)):
                raise DeviceError("nothing comes into focus between the limits in focus.z_um")

    def _in_the_dark[T](self, measure: Callable[[], T]) -> T:
        if not (lamp := self._devices.light):
            return self._with("dark", measure)
        lamp.switch(False)
        # A filament glows on for a moment.
        self._devices.clock.sleep(1)
        found = measure()
        lamp.switch(True)
        self._devices.clock.sleep(1)
        return found

    def _with[T](self, subject: Subject, measure: Callable[[], T]) -> T:
        """Asks for `subject` unless it is in view. A step that fails is explained and repeated."""
        if subject != self._in_view:
            self._operator.present(subject)
            self._in_view = subject
        for _ in range(_TRIES - 1):
            try:
                return measure()
            except DeviceError as error:
                self._operator.tell(f"That did not work: {error}.")
                self._operator.present(subject)
        return measure()
