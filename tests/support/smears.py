"""Drawn smears, and their truth."""

from collections import Counter

import numpy as np

from smearscope.labels import IN_DIFFERENTIAL
from smearscope_device.simulator.fluorescence import tdr_channels
from smearscope_device.simulator.optics import complex_field, simulate_frames
from smearscope_device.simulator.smear import draw_smear
from smearscope_device.simulator.tissue import tissue_of, unstained_phase_rad

PIXEL_SIZE_UM = 0.2
WHITE_CELLS = ("segmented_neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil")


def drawn(width_px=512, height_px=512, labels=WHITE_CELLS, seed=7, size_um=PIXEL_SIZE_UM, **look):
    return draw_smear(width_px, height_px, size_um, labels, np.random.default_rng(seed), **look)


def placed(slide):
    return Counter(cell.label for cell in slide.cells)


def white_counts(counts):
    return {label: counts[label] for label in IN_DIFFERENTIAL if counts[label]}


def result_of(analyzer, *fields):
    tally = analyzer.new_tally()
    for field in fields:
        tally.add(field)
    return tally.result()


def frames_of(slide, bits=16, colour=True):
    transmittance = (slide.rgb if colour else slide.rgb[..., 1]) / 255
    field = complex_field(transmittance, slide.phase_rad)
    return simulate_frames(field, np.random.default_rng(0), bits=bits)


def true_phase_rad(slide):
    tissue = tissue_of(slide)
    return tissue.soft(unstained_phase_rad(tissue, np.random.default_rng(0)), 0.2)


def channels_in(mode, slide):
    if mode == "tdr":
        return {name: np.uint16(4095 * light) for name, light in tdr_channels(slide).items()}
    return {"phase": true_phase_rad(slide)} if mode == "phase" else {"frames": frames_of(slide)}
