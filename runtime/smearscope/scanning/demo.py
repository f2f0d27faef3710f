"""Drawn smears with known cells: one for the demo, and one for the self-test."""

from collections import Counter

import numpy as np

from smearscope.analysis.analyzer import Analyzer
from smearscope.errors import BackendError
from smearscope.scanning.scan import scan
from smearscope_device.simulator.microscope import simulated_microscope
from smearscope_device.simulator.smear import Slide, draw_smear

# Far richer in white cells than blood is, so that a full count takes a dozen fields.
_DEMO_CELLS = Counter(
    segmented_neutrophil=52, band_neutrophil=6, lymphocyte=30, monocyte=9, eosinophil=6, basophil=3
)
_SELF_TEST_CELLS = Counter(segmented_neutrophil=2, lymphocyte=1, monocyte=1, eosinophil=1)
_PIXEL_SIZE_UM = 0.2


def demo_slide(seed: int = 2027) -> Slide:
    labels = list(_DEMO_CELLS.elements())
    return draw_smear(2100, 1500, _PIXEL_SIZE_UM, labels, np.random.default_rng(seed))


def self_test(analyzer: Analyzer) -> None:
    """Scans a small drawn smear through every stage, and raises unless the counts are right."""
    labels = list(_SELF_TEST_CELLS.elements())
    slide = draw_smear(512, 512, _PIXEL_SIZE_UM, labels, np.random.default_rng(2028))
    tally = analyzer.new_tally()
    for _ in scan(simulated_microscope(slide), analyzer.analyze_field, tally, target_cells=0):
        pass
    placed = Counter(cell.label for cell in slide.cells)
    red_ratio = tally.counts["erythrocyte"] / placed["erythrocyte"]
    # A head that a lab has adapted to its own stain may doubt a drawn cell or two.
    misnamed = (_SELF_TEST_CELLS - tally.counts).total()
    if abs(red_ratio - 1) > 0.1 or tally.white_cells != len(labels) or misnamed > 2:
        raise BackendError(
            f"the self-test failed on {analyzer.backend.name}: "
            f"a drawn smear of {dict(placed)} was counted as {dict(tally.counts)}"
        )
