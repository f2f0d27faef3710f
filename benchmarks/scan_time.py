"""Times a cSLIM scan on simulated devices that take real time, against the devices' own need.

python -m benchmarks.scan_time [FIELDS]
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from smearscope import Analyzer
from smearscope.records.report import Report
from smearscope.scanning.count import Controls
from smearscope.scanning.journal import Journal, JournalHeader
from smearscope.scanning.scan import scan
from smearscope_device.simulator.bench import Flaws, SimulatorSettings
from smearscope_device.simulator.microscope import simulated_microscope
from smearscope_device.simulator.smear import draw_smear

PIXEL_SIZE_UM = 0.25
SETTINGS = SimulatorSettings(has_focus=True, repeats=(9, 8))
FLAWS = Flaws(stage_error_um=2, focus_um=3, tilt=(0.002, -0.001), warp_um=0.5)


def timed(fields: int, is_real_time: bool) -> tuple[float, int]:
    """On the virtual clock only the devices' own waits pass, so it gives the time they need."""
    labels = ["segmented_neutrophil", "lymphocyte"] * 4
    slide = draw_smear(1600, 1280, PIXEL_SIZE_UM, labels, np.random.default_rng(0))
    microscope = simulated_microscope(slide, SETTINGS, None, FLAWS, time if is_real_time else None)
    analyzer, report, clock = Analyzer("cpu"), Report(), microscope.devices.clock
    analyzer.recover_phase([slide.rgb[:64, :64].astype(np.uint16)] * 4)
    with TemporaryDirectory() as folder:
        journal, tally = Journal(Path(folder)), analyzer.new_tally()
        journal.begin(JournalHeader(specimen_id="", calibration="", model_version=""))
        started_s = clock.monotonic()
        for result in scan(microscope, analyzer.analyze_field, tally, 10**6, Controls(fields)):
            report.add(result.view, result.cells, result.pixel_size_um)
            journal.add(result)
        elapsed_s = clock.monotonic() - started_s
    return elapsed_s, sum(field.status == "ok" for field in tally.result().fields)


if __name__ == "__main__":
    fields = int(sys.argv[1]) if sys.argv[1:] else 625
    print(f"Simulated, at {PIXEL_SIZE_UM} µm a pixel, with {SETTINGS}")
    need_s, _ = timed(fields, is_real_time=False)
    wall_s, fit = timed(fields, is_real_time=True)
    print(
        f"{fields} fields, {fit} of them fit, with the search for the monolayer and autofocus: "
        f"{wall_s:.1f} s. The devices need {need_s:.1f} s, so the rest adds "
        f"{wall_s / need_s - 1:.1%}. Load average: {os.getloadavg()[1]:.1f}."
    )
