"""How well cells are found and outlined."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.analyzer import Analyzer
from smearscope.analysis.field import FieldResult
from smearscope.analysis.maps import cell_number_map
from smearscope.labels import group_of
from smearscope_export.data.sources import LabelledImage
from smearscope_export.evaluation.figures import Figure, Figures, bootstrap, proportion

_MATCH_IOU = 0.5


class BoxScores:
    """Gathers detections image by image, for average precision at an IoU of 0.5."""

    def __init__(self, grouped: bool) -> None:
        self._grouped = grouped
        self._images = 0
        # For each class: (image, confidence, is a hit) rows, and the image of each true box.
        self._detections: dict[str, list[tuple[int, float, bool]]] = defaultdict(list)
        self._truths: dict[str, list[int]] = defaultdict(list)

    def add(self, image: LabelledImage, result: FieldResult) -> None:
        names = [self._name(box.label) for box in image.boxes]
        corners = np.array([box.corners_px for box in image.boxes]).reshape(-1, 4)
        for name in names:
            self._truths[name].append(self._images)
        free_names = np.array(names, object)
        for cell in sorted(result.cells, key=lambda cell: -cell.confidence):
            name = self._name(cell.best_guess)
            overlap = _box_iou(np.array(cell.box), corners) * (free_names == name)
            if is_hit := overlap.max(initial=0) >= _MATCH_IOU:
                free_names[overlap.argmax()] = None
            self._detections[name].append((self._images, cell.confidence, bool(is_hit)))
        self._images += 1

    def average_precision(self, *names: str) -> Figure:
        """Its mean over `names`, or over every class that has boxes."""
        curves = []
        for name in names or self._truths:
            rows = np.array(sorted(self._detections[name], key=lambda row: -row[1])).reshape(-1, 3)
            curves.append((rows[:, 0].astype(int), rows[:, 2], np.array(self._truths[name], int)))

        def mean_over_classes(images: NDArray[np.intp]) -> float:
            times = np.bincount(images, minlength=self._images)
            areas = []
            for image, is_hit, true_images in curves:
                hits = times[image] * is_hit
                precision = np.cumsum(hits) / np.maximum(np.cumsum(times[image]), 1)
                best_beyond = np.maximum.accumulate(precision[::-1])[::-1]
                areas.append((best_beyond * hits).sum() / max(times[true_images].sum(), 1))
            return float(np.mean(areas))

        return bootstrap(self._images, mean_over_classes, is_percent=False)

    @property
    def classes(self) -> list[str]:
        return sorted(self._truths)

    def _name(self, label: str) -> str:
        return (
            group_of(label)
            if self._grouped or group_of(label) in ("platelet", "lymphocyte")
            else label
        )


def _box_iou(box: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    both = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return np.asarray(shared / np.maximum(both - shared, 1e-9))


def outline_figures(analyzer: Analyzer, images: Sequence[LabelledImage]) -> Figures:
    """For images in which every cell has a numbered mask. No pixel size is given."""
    true_ious, found_ious = [], []
    for image in images:
        truth, result = image.read_mask(), analyzer.analyze(image.read_rgb())
        cells = [cell for cell in result.cells if group_of(cell.label) != "platelet"]
        found = cell_number_map(cells, truth.shape)
        shared = np.zeros((truth.max() + 1, len(cells) + 1))
        np.add.at(shared, (truth, found), 1)
        true_px, found_px = shared.sum(axis=1, keepdims=True), shared.sum(axis=0)
        iou = (shared / np.maximum(true_px + found_px - shared, 1))[1:, 1:]
        true_ious += iou.max(axis=1, initial=0)[true_px[1:, 0] > 0].tolist()
        found_ious += iou.max(axis=0, initial=0).tolist()
    ious = np.array(true_ious)
    return {
        "`bbbc041` mean IoU of each cell": bootstrap(
            len(ious), lambda rows: ious[rows].mean(), False
        ),
        "`bbbc041` cells, recall": proportion(ious >= _MATCH_IOU),
        "`bbbc041` cells, precision": proportion(np.array(found_ious) >= _MATCH_IOU),
    }
