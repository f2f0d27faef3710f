"""Holds scans to the truth: simulated hand-driven video, and images against `analyze`.

python -m benchmarks.scan_counts [IMAGE...]
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from smearscope import Analyzer
from smearscope.images import read_image, stained_view
from smearscope.scanning.simulation import microscope_over_image
from smearscope_device.protocols import DeviceError
from smearscope_device.simulator.hand import hand_driven_microscope, wandering
from tests.support.devices import scanned, shown
from tests.support.smears import WHITE_CELLS, drawn, result_of

FIELD_UM = (160, 120)
VIDEOS = 5


def by_hand(analyzer: Analyzer, seed: int) -> None:
    slide = drawn(2600, 1600, WHITE_CELLS * 20, seed, size_um=0.25)
    stops = wandering((488, 278), FIELD_UM, np.random.default_rng(seed))
    tally, truth = analyzer.new_tally(), shown(slide, stops, FIELD_UM)
    with suppress(DeviceError):  # The video's end.
        scanned(analyzer, hand_driven_microscope(slide, stops, FIELD_UM), tally=tally)
    print(
        f"video {seed}, {len(stops)} stops, {len(tally.result().fields)} fields: "
        f"{tally.white_cells} white cells of {sum(truth[label] for label in WHITE_CELLS)}, "
        f"{tally.counts['erythrocyte']} red cells of {truth['erythrocyte']}"
    )


def against_analyze(analyzer: Analyzer, path: Path) -> None:
    rgb = stained_view(read_image(path))
    size_um = analyzer.estimate_pixel_size_um(rgb)
    whole = result_of(analyzer, analyzer.analyze(rgb, size_um))
    scan = scanned(analyzer, microscope_over_image(path, size_um, analyzer)).result()
    print(
        f"{path.name}, {len(scan.fields)} fields: {scan.differential.denominator} white cells "
        f"against {whole.differential.denominator}, {scan.counts['erythrocyte']} red cells "
        f"against {whole.counts['erythrocyte']}"
    )


if __name__ == "__main__":
    analyzer = Analyzer("cpu")
    for name in sys.argv[1:]:
        against_analyze(analyzer, Path(name))
    for seed in range(0 if sys.argv[1:] else VIDEOS):
        by_hand(analyzer, seed)
