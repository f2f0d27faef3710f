"""Whether unfit fields are rejected, fit ones pass, and pixel sizes are judged right."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.analyzer import Analyzer
from smearscope_export.data.sources import LabelledImage
from smearscope_export.data.spoiling import FAULTS, spoil
from smearscope_export.evaluation.figures import Figures, proportion

_SOURCES = ("pbc", "jhu", "raabin", "bccd", "aslan", "chula_rbc")
_IMAGES_PER_SOURCE = 20
_TRIAL_SIZES_UM = (0.015, 0.04, 0.1, 0.25, 0.5)


def at_pixel_size(image: LabelledImage, pixel_size_um: float) -> NDArray[np.uint8]:
    zoom = image.pixel_size_um / pixel_size_um
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    resized = cv2.resize(image.read_rgb(), None, fx=zoom, fy=zoom, interpolation=method)
    return np.asarray(resized, np.uint8)


def gate_figures(analyzer: Analyzer, images: Sequence[LabelledImage]) -> Figures:
    rng = np.random.default_rng(0)
    sample = []
    for source in _SOURCES:
        own = [image for image in images if image.source == source]
        sample += [own[row] for row in rng.permutation(len(own))[:_IMAGES_PER_SOURCE]]

    figures = {}
    for fault in FAULTS:
        results = (
            analyzer.analyze(spoil(i.read_rgb(), i.pixel_size_um, fault, rng), i.pixel_size_um)
            for i in sample
        )
        figures[f"Rejected when made {fault}"] = proportion([r.status != "ok" for r in results])
    for factor in (0.1, 0.5, 2, 10):
        results = (analyzer.analyze(i.read_rgb(), i.pixel_size_um * factor) for i in sample)
        figures[f"Rejected with the pixel size × {factor}"] = proportion(
            [r.status != "ok" for r in results]
        )
    # Only CellaVision publishes its scale; the other sets' sizes are themselves estimates.
    exact = [image for image in sample if image.source in ("pbc", "jhu")]
    for size_um in _TRIAL_SIZES_UM:
        estimates = (analyzer.estimate_pixel_size_um(at_pixel_size(i, size_um)) for i in exact)
        figures[f"Pixel size within 10% from one 36 µm crop, at {size_um} µm"] = proportion(
            [abs((estimate or 0) / size_um - 1) <= 0.1 for estimate in estimates]
        )
    return figures
