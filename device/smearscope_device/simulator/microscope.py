"""Puts the simulated devices together."""

from collections.abc import Iterator, Mapping

from smearscope_device.calibration import Calibration, Floats, PhaseSteps
from smearscope_device.microscope import Devices, Microscope
from smearscope_device.motion import Focus, Stage
from smearscope_device.protocols import Clock
from smearscope_device.simulator.bench import Bench, Flaws, SimulatorSettings
from smearscope_device.simulator.devices import (
    SimulatedCamera,
    SimulatedMotors,
    SimulatedSlm,
    VirtualClock,
)
from smearscope_device.simulator.smear import Slide

UNVALIDATED = "The images came from the simulator."
_FOCUS_LIMITS_UM = (-20.0, 20.0)


def simulated_microscope(
    slide: Slide,
    settings: SimulatorSettings | None = None,
    faults: Iterator[str] | None = None,
    flaws: Flaws | None = None,
    clock: Clock | None = None,
    glow: Mapping[str, Floats] | None = None,
) -> Microscope:
    """Its calibration is that of ideal optics, whatever its `flaws`.

    With `glow`, the slide's TDR channels, it has a filter wheel; it should then have no SLM.
    """
    settings, clock, ideal = settings or SimulatorSettings(), clock or VirtualClock(), Flaws()
    bench = Bench(slide, settings, flaws or ideal, glow)
    slm, motors = SimulatedSlm(bench, clock), SimulatedMotors(bench, clock)
    devices = Devices(
        SimulatedCamera(bench, slm, clock, faults or iter(())),
        clock,
        light=bench,
        stage=Stage(motors, ((0, bench.travel_um[0]), (0, bench.travel_um[1]))),
        focus=Focus(motors, _FOCUS_LIMITS_UM, 0) if settings.has_focus else None,
        slm=slm if settings.has_slm else None,
        filters=motors if glow else None,
        unvalidated=UNVALIDATED,
    )
    steps = PhaseSteps(ideal.ring, tuple(ideal.delay_rad().tolist()), settings.slm_settle_s)
    calibration = Calibration(
        slide.pixel_size_um,
        bench.field_size_px,
        settings.exposure_s * 1000,
        pixel_size_source="given",
        steps=steps if settings.has_slm else None,
    )
    return Microscope(devices, calibration)
