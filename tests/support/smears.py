"""Drawn smears, and their truth."""

from collections import Counter

import numpy as np

from smearscope.labels import IN_DIFFERENTIAL
from smearscope_device.simulator.smear import draw_smear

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
