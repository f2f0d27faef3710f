"""Which of Smearscope's classes a source's label allows."""

import numpy as np
from numpy.typing import NDArray

from smearscope.labels import CLASSES, GROUPS, WHITE_CELLS

DRAWN, LAB = "drawn", "lab"

_COARSE_LABELS = {
    **GROUPS,
    "platelet": ("platelet", "giant_platelet"),
    "small_platelet": ("platelet",),
    "plain_lymphocyte": ("lymphocyte",),
    "leukocyte": WHITE_CELLS,
    "promonocyte": ("blast", "monocyte"),
    "plasma_cell": ("variant_lymphocyte",),
}
# Only these sources, and a lab's own corrections, have a label for variant lymphocytes,
# so only their "lymphocyte" is plain.
_NAME_VARIANTS = ("jhu", DRAWN, LAB)


def allowed_classes(source: str, label: str) -> NDArray[np.bool_]:
    if label == "lymphocyte" and source in _NAME_VARIANTS:
        label = "plain_lymphocyte"
    return np.isin(CLASSES, _COARSE_LABELS.get(label, (label,)))
