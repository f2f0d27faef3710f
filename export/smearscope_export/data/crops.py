"""Training examples for the classifier: one cell, and the classes that its label allows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.labels import CLASSES, GROUPS, WHITE_CELLS
from smearscope_device.simulator.cell_art import DRAWABLE_LABELS
from smearscope_device.simulator.smear import Slide, draw_smear
from smearscope_export.data.imaging import Floats, expose, reimage, restain, white_of
from smearscope_export.data.sources import LabelledImage

CROP_PX = 96
CROP_UM = 21.6
DRAWN = "drawn"

_COARSE_LABELS = {
    **GROUPS,
    "platelet": ("platelet", "giant_platelet"),
    "small_platelet": ("platelet",),
    "plain_lymphocyte": ("lymphocyte",),
    "leukocyte": WHITE_CELLS,
    "promonocyte": ("blast", "monocyte"),
    "plasma_cell": ("variant_lymphocyte",),
}
# Only these sources have a label for variant lymphocytes, so only their "lymphocyte" is plain.
_NAME_VARIANTS = ("jhu", DRAWN)
# Their red cells and small platelets are so alike that a few are enough.
_MOST_BYSTANDERS = 300
_DRAWN_PER_CLASS = 150
_SOURCE_WEIGHTS = {DRAWN: 0.3, "jhu": 1.25, "raabin": 1.25}


@dataclass(frozen=True)
class CellExample:
    source: str
    label: str
    image: LabelledImage | Slide
    centre_px: tuple[float, float]


def allowed_classes(source: str, label: str) -> NDArray[np.bool_]:
    if label == "lymphocyte" and source in _NAME_VARIANTS:
        label = "plain_lymphocyte"
    return np.isin(CLASSES, _COARSE_LABELS.get(label, (label,)))


def labelled_cells(images: Sequence[LabelledImage]) -> list[CellExample]:
    """The cell at each image's centre or, in whole fields, each boxed white cell."""
    cells = []
    for image in images:
        if image.label:
            cells.append(CellExample(image.source, image.label, image, image.centre_px))
        else:
            cells += [
                CellExample(image.source, box.label, image, box.centre_px)
                for box in image.boxes
                if box.label not in ("erythrocyte", "platelet")
            ]
    return cells


def bystander_cells(images: Sequence[LabelledImage], rng: np.random.Generator) -> list[CellExample]:
    """Red cells and small platelets, which the finder sends on when it is in doubt."""
    by_kind: dict[tuple[str, str], list[CellExample]] = {}
    for image in images:
        for box in image.boxes:
            width_um = (box.corners_px[2] - box.corners_px[0]) * image.pixel_size_um
            small_platelet = box.label == "platelet" and width_um < 4.5
            if small_platelet or (box.label == "erythrocyte" and width_um > 5.5):
                label = "small_platelet" if small_platelet else box.label
                example = CellExample(image.source, label, image, box.centre_px)
                by_kind.setdefault((image.source, label), []).append(example)
    return [
        cells[index]
        for (source, _), cells in by_kind.items()
        for index in rng.permutation(len(cells))[
            : _MOST_BYSTANDERS // (1 if source == "pbc" else 8)
        ]
    ]


def drawn_cells(rng: np.random.Generator, per_class: int = _DRAWN_PER_CLASS) -> list[CellExample]:
    """Simulated cells: they make the demo readable, and they are the only artefacts."""
    cells = []
    for label in DRAWABLE_LABELS:
        for _ in range(per_class * (4 if label == "artefact" else 1)):
            slide = draw_smear(240, 240, 0.15, [label], rng, red_cover=rng.uniform(0.1, 0.6))
            centre_px = slide.cells[0].x_um / 0.15, slide.cells[0].y_um / 0.15
            cells.append(CellExample(DRAWN, label, slide, centre_px))
    return cells


def sampling_weights(cells: Sequence[CellExample]) -> NDArray[np.float64]:
    """Each class of each source is drawn by the square root of its size."""
    sizes = Counter((cell.source, cell.label) for cell in cells)
    weights = np.array(
        [_SOURCE_WEIGHTS.get(c.source, 1) / np.sqrt(sizes[c.source, c.label]) for c in cells]
    )
    return np.asarray(weights / weights.sum())


def augmented_crop(
    cell: CellExample,
    rng: np.random.Generator,
    strength: float,
) -> tuple[NDArray[np.uint8], Floats]:
    """The cell turned, zoomed and seen as in another lab; and the glass's colour."""
    rgb, pixel_size_um = cell.image.rgb, cell.image.pixel_size_um
    crop_pixel_um = CROP_UM / CROP_PX
    zoom = np.exp(rng.uniform(-1, 1) * (0.08 + 0.17 * strength))
    centre_px = np.array(cell.centre_px) - 0.5 + rng.normal(0, 0.6, 2) / pixel_size_um
    warp = cv2.getRotationMatrix2D(
        tuple(centre_px), rng.uniform(0, 360), zoom * pixel_size_um / crop_pixel_um
    )
    warp[:, 2] += (CROP_PX - 1) / 2 - centre_px
    size = (CROP_PX, CROP_PX)
    crop = cv2.warpAffine(rgb, warp, size, borderMode=cv2.BORDER_REPLICATE)
    inside = cv2.warpAffine(_window(cell, rng), warp, size, flags=cv2.INTER_NEAREST)

    transmittance = restain(crop.astype(np.float32) / white_of(rgb), rng, strength)
    seen, white = expose(reimage(transmittance, crop_pixel_um, rng, strength), rng, strength)
    seen *= inside.astype(np.uint8)[..., None]
    white *= np.exp(rng.normal(0.01, 0.025) + rng.normal(0, 0.008, 3))
    return (seen[:, ::-1] if rng.random() < 0.5 else seen), white


def _window(cell: CellExample, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Which pixels are shown. Cutting every source alike keeps edges from giving the lab away."""
    height_px, width_px = cell.image.rgb.shape[:2]
    reach_um = np.full(4, 100.0)
    chance = rng.random()
    if chance < 0.3:
        reach_um[:] = 10.1
    elif chance < 0.4:
        reach_um[rng.integers(4)] = rng.uniform(1, 9)
    left, top, right, bottom = reach_um / cell.image.pixel_size_um
    x, y = cell.centre_px
    window = np.zeros((height_px, width_px), np.uint8)
    window[max(int(y - top), 0) : int(y + bottom), max(int(x - left), 0) : int(x + right)] = 1
    return window
