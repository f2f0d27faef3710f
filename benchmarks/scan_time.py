"""Times a cSLIM scan on simulated devices that take real time, against the devices' own need.

python -m benchmarks.scan_time [FIELDS]
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from smearscope import Analyzer
from smearscope.analysis.field import FieldResult
from smearscope.records.report import Report
from smearscope.scanning.count import Controls
from smearscope.scanning.demo import self_test
from smearscope.scanning.journal import Journal, JournalHeader
from smearscope.scanning.scan import scan
from smearscope_device.calibration import FlatField
from smearscope_device.microscope import Microscope
from smearscope_device.protocols import Clock
from smearscope_device.simulator.bench import Flaws, SimulatorSettings
from smearscope_device.simulator.microscope import simulated_microscope
from smearscope_device.simulator.smear import draw_smear

PIXEL_SIZE_UM = 0.25
# Never reached. A target of 0 would skip the search for the monolayer.
TARGET = 10**6
SETTINGS = SimulatorSettings(has_focus=True, repeats=(9, 8))
FLAWS = Flaws(stage_error_um=2, focus_um=3, tilt=(0.002, -0.001), warp_um=0.5)


def microscope_on(clock: Clock | None) -> Microscope:
    labels = ["segmented_neutrophil", "lymphocyte"] * 4
    slide = draw_smear(1600, 1280, PIXEL_SIZE_UM, labels, np.random.default_rng(0))
    microscope = simulated_microscope(slide, SETTINGS, None, FLAWS, clock)
    glass = np.full((*microscope.calibration.field_size_px[::-1], 3), 12_200, np.float32)
    flat = FlatField(np.zeros_like(glass), glass)
    return replace(microscope, calibration=replace(microscope.calibration, flat=flat))


def devices_alone_s(analyzer: Analyzer, fields: int) -> float:
    """On the virtual clock only the devices' own waits pass."""
    microscope, tally = microscope_on(None), analyzer.new_tally()
    list(scan(microscope, lambda field: FieldResult(field.source), tally, TARGET, Controls(fields)))
    return microscope.devices.clock.monotonic()


def whole_scan_s(analyzer: Analyzer, fields: int) -> float:
    microscope, tally, report = microscope_on(time), analyzer.new_tally(), Report()
    with TemporaryDirectory() as folder:
        journal = Journal(Path(folder))
        journal.begin(JournalHeader(specimen_id="", calibration="", model_version=""))
        started_s = time.monotonic()
        for result in scan(microscope, analyzer.analyze_field, tally, TARGET, Controls(fields)):
            assert result.status == "ok", result.reason
            report.add(result.view, result.cells, result.pixel_size_um, result.false_colour)
            journal.add(result)
        return time.monotonic() - started_s


if __name__ == "__main__":
    analyzer, fields = Analyzer("cpu"), int(sys.argv[1]) if sys.argv[1:] else 625
    print(f"Simulated, at {PIXEL_SIZE_UM} µm a pixel, with {SETTINGS}")
    self_test(analyzer)
    need_s, wall_s = devices_alone_s(analyzer, fields), whole_scan_s(analyzer, fields)
    print(
        f"{fields} fields, with the search for the monolayer and autofocus: {wall_s:.1f} s. "
        f"The devices need {need_s:.1f} s, so the rest adds {wall_s / need_s - 1:.1%}. "
        f"Load average: {os.getloadavg()[1]:.1f}."
    )
