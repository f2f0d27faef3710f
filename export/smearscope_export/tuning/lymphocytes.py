"""A second stage that sorts lymphocytes into a lab's own classes."""

from dataclasses import dataclass

import numpy as np

from smearscope.bundle import LYMPHOCYTE_HEAD, Bundle, Head
from smearscope.errors import InputError
from smearscope_export.evaluation.figures import Figure, balanced
from smearscope_export.tuning.folders import EmbeddedCrops, hold_patients_apart
from smearscope_export.tuning.heads import even_weights, fit_head

_STIFFNESS = 0.01


@dataclass(frozen=True)
class LymphocyteStage:
    """`pairs` holds (truth, answer) for the cells of the patients held apart."""

    bundle: Bundle
    pairs: list[tuple[str, str]]
    balanced_accuracy: Figure


def train_stage(bundle: Bundle, cells: EmbeddedCrops) -> LymphocyteStage:
    names = np.unique(cells.labels)
    if len(names) < 2:
        raise InputError("it takes two class folders or more, with cells in each")
    held = hold_patients_apart(cells)
    for name in names:
        if len(set(held[cells.labels == name])) < 2:
            raise InputError(f"{name} needs more patients: some to learn from, and some to test on")
    weight = np.zeros((len(names), cells.embeddings.shape[1]), np.float32)
    blank = Head(tuple(names.tolist()), weight, weight[:, 0])
    labels = cells.labels[~held]
    allowed = labels[:, None] == names
    head = fit_head(blank, cells.embeddings[~held], allowed, even_weights(labels), _STIFFNESS)

    truth = cells.labels[held].tolist()
    answers = names[head.probabilities(cells.embeddings[held]).argmax(axis=1)].tolist()
    return LymphocyteStage(
        bundle.derived("lymphocytes", {LYMPHOCYTE_HEAD: head.to_bytes()}),
        list(zip(truth, answers, strict=True)),
        balanced(truth, answers),
    )
