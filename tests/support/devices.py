"""Small simulated microscopes, and a scan to its end."""

from dataclasses import replace

from smearscope.scanning.count import Controls
from smearscope.scanning.scan import scan
from smearscope_device.simulator.bench import SimulatorSettings

SMALL = SimulatorSettings(field_size_um=(100, 80))
BRIGHTFIELD = replace(SMALL, has_slm=False, bits=8)


def bench_of(microscope):
    return microscope.devices.camera.bench


def scanned(analyzer, microscope, target_cells=0, tally=None, **controls):
    tally = tally or analyzer.new_tally()
    list(scan(microscope, analyzer.analyze_field, tally, target_cells, Controls(**controls)))
    return tally
