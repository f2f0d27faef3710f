"""Holds scans to the truth: simulated hand-driven video, and images against `analyze`.

python -m benchmarks.scan_counts [IMAGE...]
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from smearscope import Analyzer
from smearscope.images import read_image, stained_view
from smearscope.scanning.scan import scan
from smearscope.scanning.simulation import microscope_over_image
from smearscope_device.protocols import DeviceError
from smearscope_device.simulator.hand import hand_driven_microscope, wandering
from smearscope_device.simulator.smear import draw_smear
from smearscope_device.simulator.truth import shown

FIELD_UM = (160, 120)
VIDEOS = 5
WHITE_CELLS = ("segmented_neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil")


def by_hand(analyzer: Analyzer, seed: int) -> None:
    slide = draw_smear(2600, 1600, 0.25, WHITE_CELLS * 20, np.random.default_rng(seed))
    stops = wandering((488, 278), FIELD_UM, np.random.default_rng(seed))
    tally, truth = analyzer.new_tally(), shown(slide, stops, FIELD_UM)
    with suppress(DeviceError):  # The video's end.
        list(scan(hand_driven_microscope(slide, stops, FIELD_UM), analyzer.analyze_field, tally, 0))
    print(
        f"video {seed}, {len(stops)} stops, {len(tally.result().fields)} fields: "
        f"{tally.white_cells} white cells of {sum(truth[label] for label in WHITE_CELLS)}, "
        f"{tally.counts['erythrocyte']} red cells of {truth['erythrocyte']}"
    )


def against_analyze(analyzer: Analyzer, path: Path) -> None:
    rgb = stained_view(read_image(path))
    size_um = analyzer.estimate_pixel_size_um(rgb)
    whole, scanned = analyzer.new_tally(), analyzer.new_tally()
    whole.add(analyzer.analyze(rgb, size_um))
    microscope = microscope_over_image(path, size_um, analyzer)
    fields = list(scan(microscope, analyzer.analyze_field, scanned, 0))
    print(
        f"{path.name}, {len(fields)} fields: {scanned.white_cells} white cells against "
        f"{whole.white_cells}, {scanned.counts['erythrocyte']} red cells against "
        f"{whole.counts['erythrocyte']}"
    )


if __name__ == "__main__":
    analyzer = Analyzer("cpu")
    for name in sys.argv[1:]:
        against_analyze(analyzer, Path(name))
    for seed in range(0 if sys.argv[1:] else VIDEOS):
        by_hand(analyzer, seed)
