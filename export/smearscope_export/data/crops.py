"""Training examples for the classifier: one cell, and the classes that its label allows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_device.simulator.cell_art import DRAWABLE_LABELS
from smearscope_device.simulator.smear import draw_smear
from smearscope_export.data.imaging import (
    Floats,
    expose,
    overstain,
    reimage,
    restain,
    understain,
    white_of,
)
from smearscope_export.data.labelling import DRAWN, LAB
from smearscope_export.data.sources import LabelledImage

CROP_PX = 96
CROP_UM = 21.6
CROP_PIXEL_UM = CROP_UM / CROP_PX

# Their red cells and small platelets are so alike that a few are enough.
_MOST_BYSTANDERS = 300
_DRAWN_PER_CLASS = 150
_SOURCE_WEIGHTS = {DRAWN: 0.3, LAB: 3, "jhu": 1.25, "raabin": 1.25}


type Warp = NDArray[np.float64]


class Picture(Protocol):
    @property
    def rgb(self) -> NDArray[np.uint8]: ...

    @property
    def pixel_size_um(self) -> float: ...


@dataclass(frozen=True)
class CellExample:
    source: str
    label: str
    image: Picture
    centre_px: tuple[float, float]


def labelled_cells(images: Sequence[LabelledImage]) -> list[CellExample]:
    return [
        CellExample(image.source, label, image, centre_px)
        for image in images
        for label, centre_px in image.named_cells
    ]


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


def random_warp(cell: CellExample, rng: np.random.Generator, strength: float) -> Warp:
    """From the image to a crop: turned, zoomed, a little off centre, and mirrored half the time."""
    pixel_size_um = cell.image.pixel_size_um
    zoom = np.exp(rng.uniform(-1, 1) * (0.08 + 0.17 * strength)) * pixel_size_um / CROP_PIXEL_UM
    centre_px = np.array(cell.centre_px) - 0.5 + rng.normal(0, 0.6, 2) / pixel_size_um
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)[:, :2] * (
        int(rng.choice((1, -1))),
        1,
    )
    return np.column_stack([turn, (CROP_PX - 1) / 2 - turn @ centre_px])


def warped_crop(
    cell: CellExample, picture: NDArray[np.uint8], warp: Warp, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The crop of a picture of the cell's image, and 1 for each of its pixels that is shown."""
    size = (CROP_PX, CROP_PX)
    crop = cv2.warpAffine(picture, warp, size, borderMode=cv2.BORDER_REPLICATE)
    shown = cv2.warpAffine(_window(cell, rng), warp, size, flags=cv2.INTER_NEAREST)
    return np.asarray(crop, np.uint8), np.asarray(shown, np.uint8)[..., None]


def augmented_crop(
    cell: CellExample, warp: Warp, rng: np.random.Generator, strength: float
) -> tuple[NDArray[np.uint8], Floats]:
    """The cell as another lab might see it, and the colour of that lab's glass."""
    crop, shown = warped_crop(cell, cell.image.rgb, warp, rng)
    transmittance = restain(crop.astype(np.float32) / white_of(cell.image.rgb), rng, strength)
    white_error = 0.008
    if cell.label == "erythrocyte" and rng.random() < 0.4:
        transmittance = overstain(transmittance, rng)
    elif rng.random() < 0.3 * strength:
        # Uneven colour, and bright rims, mislead the finder about the glass.
        transmittance, white_error = understain(transmittance, rng), 0.04
    seen, white = expose(reimage(transmittance, CROP_PIXEL_UM, rng, strength), rng, strength)
    white *= np.exp(rng.normal(0.01, 0.025) + rng.normal(white_error, white_error, 3))
    return seen * shown, white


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
