"""Small simulated microscopes, and the truth about what they took."""

import cmath
from collections import Counter
from dataclasses import replace

from smearscope.scanning.count import Controls
from smearscope.scanning.scan import scan
from smearscope_device.simulator.bench import SimulatorSettings

SMALL = SimulatorSettings(field_size_um=(100, 80))
BRIGHTFIELD = replace(SMALL, has_slm=False, bits=8)
MOST_STEP_ERROR_RAD, MOST_LAMP_SPREAD = 0.15, 0.05


def bench_of(microscope):
    return microscope.devices.camera.bench


def is_true_set(camera, frames):
    """Whether the simulator exposed these frames here, at their steps, under one lamp."""
    truths = [next((e for e in camera.exposures if e.pixels is each), None) for each in frames]
    if not all(truths):
        return False
    lamps = [truth.lamp for truth in truths]
    return min(lamps) > (1 - MOST_LAMP_SPREAD) * max(lamps) and all(
        truth.corner_px == camera.bench.corner_px
        and abs(cmath.phase(truth.turn / 1j**step)) < MOST_STEP_ERROR_RAD
        for step, truth in enumerate(truths)
    )


def scanned(analyzer, microscope, target_cells=0, tally=None, **controls):
    tally = tally or analyzer.new_tally()
    list(scan(microscope, analyzer.analyze_field, tally, target_cells, Controls(**controls)))
    return tally


def shown(slide, stops, field_size_um):
    """The drawn cells whose centres were in view at some stop."""
    return Counter(
        cell.label
        for cell in slide.cells
        if any(
            0 <= cell.x_um - stop.x_um < field_size_um[0]
            and 0 <= cell.y_um - stop.y_um < field_size_um[1]
            for stop in stops
        )
    )
