"""Acquires frame sets while the simulator misbehaves, and counts the wrong ones that get through.

python -m benchmarks.scan_faults [SETS]
"""

import sys
from collections import Counter

import numpy as np

from smearscope_device.acquisition import Acquirer
from smearscope_device.protocols import DeviceError
from smearscope_device.simulator.bench import SimulatorSettings
from smearscope_device.simulator.devices import SimulatedCamera, SimulatedSlm
from smearscope_device.simulator.microscope import simulated_microscope
from smearscope_device.simulator.smear import draw_smear
from smearscope_device.simulator.truth import MOST_LAMP_SPREAD, MOST_STEP_ERROR_RAD, is_true_set

FRAME_FAULTS = ("dropped", "repeated", "late", "stale", "dim")
FAULTY_SHARE = 0.05
SLOW_SHARE, MOST_SLOWING = 0.1, 6


def measure(sets: int, is_triggered: bool) -> None:
    rng = np.random.default_rng(is_triggered)
    faults = iter(lambda: rng.choice(FRAME_FAULTS) if rng.random() < FAULTY_SHARE else "", None)
    settings = SimulatorSettings(field_size_um=(32, 32), is_triggered=is_triggered)
    microscope = simulated_microscope(draw_smear(600, 600, 0.5, (), rng), settings, faults)
    devices, caught, outcomes = microscope.devices, Counter[str](), Counter[str]()
    assert isinstance(devices.camera, SimulatedCamera) and isinstance(devices.slm, SimulatedSlm)
    assert devices.stage
    with devices.lit():
        acquirer = Acquirer(microscope, lambda fault: caught.update([fault]))
        while outcomes["true"] + outcomes["wrong"] < sets:
            slowing = rng.uniform(1, MOST_SLOWING) if rng.random() < SLOW_SHARE else 1
            devices.slm.settle_s = settings.slm_settle_s * slowing
            devices.stage.move_to(*rng.uniform(0, 260, 2))
            try:
                outcomes["true" if is_true_set(devices.camera, acquirer.images()) else "wrong"] += 1
            except DeviceError:
                outcomes["stopped"] += 1
    print(
        f"{'triggered' if is_triggered else 'free-running'}: {outcomes['wrong']} wrong of {sets}; "
        f"{outcomes['stopped']} stops with a cause; attempts thrown away: {dict(caught)}"
    )


if __name__ == "__main__":
    print(
        f"Simulated. {FAULTY_SHARE:.0%} of frames have a fault, and for {SLOW_SHARE:.0%} of sets "
        f"the SLM is up to {MOST_SLOWING} times slower. A set is wrong if a frame is from another "
        f"place, {MOST_STEP_ERROR_RAD} rad off its step, or {MOST_LAMP_SPREAD:.0%} dimmer."
    )
    for is_triggered in (True, False):
        measure(int(sys.argv[1]) if sys.argv[1:] else 10_000, is_triggered)
