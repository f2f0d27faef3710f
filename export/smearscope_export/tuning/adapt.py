"""Refits the classifier's head on a lab's corrected cells, and keeps it only if it is better."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.naming import name_embeddings
from smearscope.bundle import HEAD, REFERENCE_CELLS, Bundle, ClassifierSpec, Head
from smearscope.errors import InputError
from smearscope.labels import CLASSES, GROUPS, LABELS, group_of
from smearscope_export.data.labelling import LAB, allowed_classes
from smearscope_export.evaluation.figures import mean_recall
from smearscope_export.tuning.folders import Crop, EmbeddedCrops, hold_patients_apart
from smearscope_export.tuning.heads import even_weights, fit_head
from smearscope_export.tuning.reference import ReferenceCells

_LEAST_CELLS = 30
_STIFFNESS = 0.005
_GROUP_OF_LABEL = np.array([group_of(label) for label in LABELS])
_LIFT = (np.isin(CLASSES, "blast") / 2).astype(np.float32)
_MOST_LIFTS = 20


@dataclass(frozen=True)
class Scores:
    """On cells held apart: the lab's balanced recall, and the blasts named and suspected."""

    balanced: float
    blasts_named: float
    blasts_suspected: float


@dataclass(frozen=True)
class Adaptation:
    bundle: Bundle
    before: Scores
    after: Scores
    held_apart: int

    @property
    def is_better(self) -> bool:
        return (
            self.after.balanced > self.before.balanced
            and self.after.blasts_named >= self.before.blasts_named
            and self.after.blasts_suspected >= self.before.blasts_suspected
        )


def check_labels(crops: list[Crop]) -> None:
    if unknown := sorted({crop.label for crop in crops} - {*CLASSES, *GROUPS}):
        known = ", ".join(dict.fromkeys((*CLASSES, *GROUPS)))
        raise InputError(f"the folders {', '.join(unknown)} are not classes; use {known}")


def adapt(bundle: Bundle, cells: EmbeddedCrops) -> Adaptation:
    if len(cells.labels) < _LEAST_CELLS:
        raise InputError(
            f"it takes {_LEAST_CELLS} cells or more, and {len(cells.labels)} were found"
        )
    reference = ReferenceCells.from_bytes(bundle.files[REFERENCE_CELLS])
    held, kept, old = hold_patients_apart(cells), ~reference.held_apart, bundle.heads[HEAD]
    allowed = np.array([allowed_classes(LAB, label) for label in cells.labels[~held]])
    embeddings = np.vstack([cells.embeddings[~held], reference.embeddings[kept]])
    labels = np.concatenate([cells.labels[~held], reference.labels[kept]])
    weights = np.concatenate(
        [even_weights(cells.labels[~held]), even_weights(reference.labels[kept])]
    )
    new = fit_head(
        old, embeddings, np.vstack([allowed, reference.allowed[kept]]), weights, _STIFFNESS
    )
    spec = bundle.manifest.classifier
    new = _keeping_blasts(old, new, embeddings[labels == "blast"], spec)
    blasts = np.vstack(
        [
            cells.embeddings[held & (cells.labels == "blast")],
            reference.embeddings[~kept & (reference.labels == "blast")],
        ]
    )

    def scores(head: Head) -> Scores:
        labelled = name_embeddings(cells.embeddings[held], head, spec.min_confidence).label
        truth = np.array([group_of(label) for label in cells.labels[held]])
        return Scores(
            mean_recall(truth, _GROUP_OF_LABEL[labelled]), *_blast_rates(head, blasts, spec)
        )

    adapted = bundle.derived("adapted", {HEAD: new.to_bytes()})
    return Adaptation(adapted, scores(old), scores(new), int(held.sum()))


def _blast_rates(
    head: Head, blasts: NDArray[np.float32], spec: ClassifierSpec
) -> tuple[float, float]:
    """The shares of known blasts that are named, and suspected."""
    names = name_embeddings(blasts, head, spec.min_confidence)
    is_named = names.label == LABELS.index("blast")
    return float(is_named.mean()), float((names.blast_probability >= spec.blast_suspicion).mean())


def _keeping_blasts(
    old: Head, new: Head, blasts: NDArray[np.float32], spec: ClassifierSpec
) -> Head:
    """A lab's cells seldom include blasts, and fitting them makes blasts less likely.

    This raises the blast's bias until known blasts fare as well as they did, and then a little
    more, as blasts that were never fitted are harder.
    """
    before = _blast_rates(old, blasts, spec)
    for _ in range(_MOST_LIFTS):
        if np.greater_equal(_blast_rates(new, blasts, spec), before).all():
            break
        new = Head(new.labels, new.weight, new.bias + _LIFT)
    return Head(new.labels, new.weight, new.bias + np.float32(2) * _LIFT)
