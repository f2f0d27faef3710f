"""Cell and nucleus masks for the outliner: `zheng`'s own, drawn ones, and model-labelled ones."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.finding import OTHER
from smearscope.analysis.geometry import radial_outlines
from smearscope.labels import NUCLEATED
from smearscope_device.simulator.smear import Slide
from smearscope_device.simulator.tissue import tissue_of
from smearscope_export.data.crops import CellExample, drawn_cells, labelled_cells
from smearscope_export.data.outlines import traced_outlines
from smearscope_export.data.sources import LabelledImage

# Values in a mask's two channels, cell and nucleus.
NO, YES, UNKNOWN = 0, 1, 2

_MODEL_LABELLED = {"pbc": 3000, "raabin": 400, "bccd": 200, "aslan": 100}

type MaskedCell = tuple[CellExample, NDArray[np.uint8]]


def masked_cells(
    images: Sequence[LabelledImage], rng: np.random.Generator, drawn_per_class: int = 40
) -> dict[str, list[MaskedCell]]:
    """By where the masks come from."""
    boxed = [
        image
        for source, count in _MODEL_LABELLED.items()
        for image in [each for each in images if each.source == source and each.boxes][
            :: 3 if source == "pbc" else 1
        ][:count]
    ]
    traced = (
        (cell, _traced_mask(cell)) for cell in labelled_cells(boxed) if "platelet" not in cell.label
    )
    return {
        "published": [_published(image) for image in images if image.mask_file],
        "model-labelled": [(cell, mask) for cell, mask in traced if mask is not None],
        "drawn": [_drawn(c) for c in drawn_cells(rng, drawn_per_class) if c.label in NUCLEATED],
    }


def central_cell(mask: NDArray[np.int32]) -> NDArray[np.bool_]:
    """The largest cell in a mask of 0 for background, 1 for cytoplasm and 2 for nucleus."""
    _, parts = cv2.connectedComponents((mask > 0).astype(np.uint8))
    return np.asarray(parts == 1 + np.bincount(parts.astype(int).ravel())[1:].argmax())


def _published(image: LabelledImage) -> MaskedCell:
    mask = image.read_mask()
    cell = central_cell(mask)
    row, column = np.argwhere(cell).mean(axis=0) + 0.5
    example = CellExample(image.source, "leukocyte", image, (column, row))
    return example, np.dstack([cell, cell & (mask == 2)]).astype(np.uint8)


def _drawn(cell: CellExample) -> MaskedCell:
    assert isinstance(cell.image, Slide)
    tissue = tissue_of(cell.image)
    return cell, np.dstack([tissue.cell_number == 1, tissue.nucleus]).astype(np.uint8)


def _traced_mask(cell: CellExample) -> NDArray[np.uint8] | None:
    """The cell from its traced box, unknown near the rim; the nucleus by Otsu's threshold."""
    assert isinstance(cell.image, LabelledImage)
    known, rgb = traced_outlines(cell.image), cell.image.rgb
    away_px = np.linalg.norm(known.centres_px - cell.centre_px, axis=1) + 99 * (
        known.kinds != OTHER
    )
    if away_px.min() * cell.image.pixel_size_um > 3:
        return None
    row = away_px.argmin(keepdims=True)
    doubt = np.where(known.trust[row] == 1, 0.07, 0.25).astype(np.float32)
    mask = np.zeros(rgb.shape[:2], np.uint8)
    for value, radii_px in ((UNKNOWN, 1 + doubt), (YES, 1 - doubt)):
        outline = radial_outlines(known.centres_px[row], known.radii_px[row] * radii_px)[0]
        cv2.fillPoly(mask, [outline.astype(np.int32)], value)

    # Azure absorbs red and green; eosin, in granules and red cells, spares red.
    light = cv2.GaussianBlur(cv2.transform(rgb, np.array([[0.65, 0.35, 0]])), (0, 0), 1.3)
    level, _ = cv2.threshold(light[mask > 0], 0, 1, cv2.THRESH_OTSU)
    dark = ((light <= level) & (mask > 0)).astype(np.uint8)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    nucleus = cv2.morphologyEx(
        cv2.morphologyEx(dark, cv2.MORPH_OPEN, kernel), cv2.MORPH_CLOSE, kernel
    )
    mask[nucleus > 0] = YES
    # A threshold finds the nucleus only where the cytoplasm is pale.
    if not any(
        kind in cell.label for kind in ("neutrophil", "eosinophil", "monocyte", "leukocyte")
    ):
        nucleus = np.where(mask > 0, UNKNOWN, NO)
    return np.dstack([mask, nucleus]).astype(np.uint8)
