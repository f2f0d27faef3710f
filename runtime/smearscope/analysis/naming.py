"""Gives each found cell a class and a confidence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.finding import OTHER, RED, Detections
from smearscope.backends.protocol import MAX_BATCH, Backend, Floats
from smearscope.bundle import ClassifierSpec, Head
from smearscope.labels import BLAST_LIKE, CLASSES, LABELS, UNIDENTIFIED, WHITE_CELLS, group_of

# A cell skips the classifier only if the finder gives "anything else" less than this share.
_PLAINLY_NOT_OTHER = 0.15
# Doubt between, say, a platelet and an artefact must not add to the white cells.
_MAY_BE_WHITE = 0.3

_SAME_GROUP = np.array([[group_of(a) == group_of(b) for a in CLASSES] for b in CLASSES], np.float32)
_IS_WHITE = np.isin(CLASSES, WHITE_CELLS)
_IS_BLAST = np.isin(CLASSES, BLAST_LIKE)


@dataclass(frozen=True)
class Names:
    """One row for each cell. `label` and `best_guess` index `LABELS`."""

    label: NDArray[np.intp]
    best_guess: NDArray[np.intp]
    confidence: Floats
    blast_probability: Floats


def needs_classifier(cells: Detections) -> NDArray[np.bool_]:
    return np.asarray(cells.kind_scores[:, OTHER] >= _PLAINLY_NOT_OTHER * cells.scores)


def run_on_cells(
    backend: Backend, graph: str, spec: ClassifierSpec, cells: Detections, pixel_size_um: float
) -> Floats:
    """The graph's output for a crop round each cell. `cells` must not be empty."""
    crop_size_px = spec.crop_um / pixel_size_um
    corners_px = cells.centres_px - np.float32(crop_size_px / 2)
    batches = (slice(start, start + MAX_BATCH) for start in range(0, len(cells), MAX_BATCH))
    step_px = crop_size_px / spec.crop_px
    return np.concatenate(
        [backend.run_on_crops(graph, corners_px[b], step_px, cells.white[b]) for b in batches]
    )


def name_embeddings(embeddings: Floats, head: Head, min_confidence: float) -> Names:
    """Picks the likeliest group, then the likeliest class in it."""
    probabilities = head.probabilities(embeddings)
    of_group = np.einsum("nc,cg->ng", probabilities, _SAME_GROUP)
    confidence = of_group.max(axis=1)
    best_guess = (probabilities * _SAME_GROUP[of_group.argmax(axis=1)]).argmax(axis=1)
    may_be_white = probabilities[:, _IS_WHITE].sum(axis=1) >= _MAY_BE_WHITE
    unsure = (confidence < min_confidence) & (may_be_white | _IS_WHITE[best_guess])
    label = np.where(unsure, LABELS.index(UNIDENTIFIED), best_guess)
    return Names(label, best_guess, confidence, probabilities[:, _IS_BLAST].sum(axis=1))


def name_cells(cells: Detections, classified: NDArray[np.intp], answers: Names) -> Names:
    """The classifier's `answers` for the `classified` rows, and the finder's for the rest."""
    plain = np.where(cells.kinds == RED, LABELS.index("erythrocyte"), LABELS.index("platelet"))
    names = Names(plain, plain.copy(), cells.scores, np.zeros(len(cells), np.float32))
    for column, values in vars(answers).items():
        getattr(names, column)[classified] = values
    return names
