"""Simulated devices over a slide. Their clock is virtual, so waiting takes no real time."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from smearscope_device.protocols import DeviceError, Frame, Microscope
from smearscope_device.simulator.optics import ComplexField, complex_field, detect, interfere
from smearscope_device.simulator.smear import Slide

UNVALIDATED = "The images came from the simulator."


@dataclass(frozen=True)
class SimulatorSettings:
    field_size_um: tuple[float, float] = (160.0, 120.0)
    exposure_s: float = 0.010
    camera_latency_s: float = 0.023
    slm_settle_s: float = 0.030
    stage_step_s: float = 0.150
    glass_photons: float = 5000
    bits: int = 16


@dataclass
class VirtualClock:
    now_s: float = 0.0

    def monotonic(self) -> float:
        return self.now_s

    def sleep(self, seconds: float, /) -> None:
        self.now_s += seconds


@dataclass
class SimulatedLight:
    is_on: bool = False

    def switch(self, on: bool) -> None:
        self.is_on = on


@dataclass
class SimulatedSlm:
    """Liquid crystal relaxes towards each step, and is within 0.3% of it at `settle_s`."""

    clock: VirtualClock
    settle_s: float
    _from_rad: float = 0.0
    _to_rad: float = 0.0
    _shown_at_s: float = 0.0

    def show(self, step: int) -> None:
        self._from_rad, self._to_rad = self.delay_rad(), step * math.pi / 2
        self._shown_at_s = self.clock.now_s

    def delay_rad(self) -> float:
        left = math.exp(-6 * (self.clock.now_s - self._shown_at_s) / self.settle_s)
        return self._to_rad + (self._from_rad - self._to_rad) * left


class SimulatedStage:
    def __init__(self, slide: Slide, settings: SimulatorSettings, clock: VirtualClock) -> None:
        self._slide, self._step_s, self._clock = slide, settings.stage_step_s, clock
        slide_px = np.array(slide.phase_rad.shape[::-1])
        wanted_px = np.array(settings.field_size_um) / slide.pixel_size_um
        width_px, height_px = np.minimum(wanted_px.round().astype(int), slide_px).tolist()
        self.field_size_px = (width_px, height_px)
        x_um, y_um = ((slide_px - self.field_size_px) * slide.pixel_size_um).tolist()
        self.travel_um = (x_um, y_um)
        self.in_view = self._field_at(0, 0)

    def move_to(self, x_um: float, y_um: float) -> tuple[float, float]:
        if not (0 <= x_um <= self.travel_um[0] and 0 <= y_um <= self.travel_um[1]):
            raise DeviceError(f"({x_um:g}, {y_um:g}) µm is outside the stage's travel")
        pixel_size_um = self._slide.pixel_size_um
        column, row = round(x_um / pixel_size_um), round(y_um / pixel_size_um)
        self._clock.sleep(self._step_s)
        self.in_view = self._field_at(column, row)
        return column * pixel_size_um, row * pixel_size_um

    def _field_at(self, column: int, row: int) -> ComplexField:
        window = np.s_[row : row + self.field_size_px[1], column : column + self.field_size_px[0]]
        transmittance = self._slide.rgb[window] / np.float32(255)
        return complex_field(transmittance, self._slide.phase_rad[window])


@dataclass
class SimulatedCamera:
    """`faults` names, for each capture, what goes wrong with it; "" is nothing.

    "dropped" loses the frame. "repeated" hands over the last frame again, and "stale" does so
    under a new number and time. "late" leaves the camera one frame behind until it is flushed.
    """

    stage: SimulatedStage
    slm: SimulatedSlm
    light: SimulatedLight
    clock: VirtualClock
    settings: SimulatorSettings
    rng: np.random.Generator
    faults: Iterator[str]
    _buffer: deque[Frame] = field(default_factory=deque)
    _last: Frame | None = None

    def capture(self, timeout_s: float) -> Frame | None:
        last, frame = self._last, self._expose()
        self._last = frame
        self.clock.sleep(self.settings.camera_latency_s)
        match next(self.faults, ""), last:
            case "dropped", _:
                self.clock.sleep(timeout_s)
                return None
            case "repeated", Frame() as old:
                return old
            case "stale", Frame() as old:
                return Frame(old.pixels, frame.sequence, frame.exposed_at_s)
            case "late", Frame() as old:
                self._buffer.append(Frame(old.pixels, frame.sequence, old.exposed_at_s))
        self._buffer.append(frame)
        return self._buffer.popleft()

    def flush(self) -> None:
        self._buffer.clear()

    def _expose(self) -> Frame:
        started_s = self.clock.now_s
        self.clock.sleep(self.settings.exposure_s / 2)
        intensity = interfere(self.stage.in_view, self.slm.delay_rad()) * self.light.is_on
        self.clock.sleep(self.settings.exposure_s / 2)
        pixels = detect(intensity, self.rng, self.settings.glass_photons, self.settings.bits)
        return Frame(pixels, self._last.sequence + 1 if self._last else 0, started_s)


def simulated_microscope(
    slide: Slide, settings: SimulatorSettings | None = None, faults: Iterator[str] | None = None
) -> Microscope:
    settings = settings or SimulatorSettings()
    clock, light = VirtualClock(), SimulatedLight()
    slm, stage = SimulatedSlm(clock, settings.slm_settle_s), SimulatedStage(slide, settings, clock)
    rng = np.random.default_rng(0)
    camera = SimulatedCamera(stage, slm, light, clock, settings, rng, faults or iter(()))
    return Microscope(
        camera, slm, stage, light, clock, slide.pixel_size_um, stage.field_size_px, UNVALIDATED
    )
