"""Lifts a mode's `unvalidated` mark, if it meets the thresholds on a lab's own real images."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

from smearscope.bundle import Approval, Bundle
from smearscope.errors import InputError
from smearscope.labels import group_of
from smearscope_export.evaluation.answers import Answer

LEAST_PATIENTS = 20
LEAST_CELLS_PER_CLASS = 30
LEAST_RECALL = {
    "neutrophil": 0.95,
    "lymphocyte": 0.9,
    "monocyte": 0.85,
    "eosinophil": 0.85,
    "basophil": 0.8,
    "blast": 0.85,
}


def patient_key(name: str) -> str:
    """A bundle may be passed on, so it holds no patient's name."""
    return hashlib.scrypt(name.encode(), salt=b"smearscope", n=2**14, r=8, p=1, dklen=8).hex()


def approved(bundle: Bundle, mode: str, answers: Sequence[Answer], approver: str) -> Bundle:
    """Raises InputError with every shortfall. An answer's source is its patient."""
    patients = {answer.source for answer in answers}
    learned = [name for name in patients if patient_key(name) in bundle.manifest.learned_patients]
    shortfalls = [f"the bundle learned from patient {name}" for name in sorted(learned)]
    if not approver.strip():
        shortfalls.append("the approver has no name")
    if len(patients) < LEAST_PATIENTS:
        shortfalls.append(f"{len(patients)} patients, of the {LEAST_PATIENTS} needed")
    recall = {}
    for group, least in LEAST_RECALL.items():
        right = [answer.is_right for answer in answers if group_of(answer.truth) == group]
        recall[group] = round(sum(right) / max(len(right), 1), 3)
        if len(right) < LEAST_CELLS_PER_CLASS:
            shortfalls.append(f"{len(right)} {group} cells, of the {LEAST_CELLS_PER_CLASS} needed")
        elif recall[group] < least:
            shortfalls.append(f"{group} recall is {recall[group]:.0%}, under {least:.0%}")
    if shortfalls:
        raise InputError(f"not approved: {'; '.join(shortfalls)}")
    approval = Approval(
        approver=approver,
        date=datetime.now(UTC).date().isoformat(),
        patients=len(patients),
        recall=recall,
        model_version=bundle.version,
    )
    approvals = {**bundle.manifest.approvals, mode: approval}
    return Bundle(bundle.manifest.model_copy(update={"approvals": approvals}), bundle.files)
