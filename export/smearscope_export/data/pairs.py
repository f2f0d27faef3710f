"""A stained image paired with its phase or fluorescence: simulated, or from a lab's own scans."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.analyzer import Analyzer
from smearscope.analysis.cells import Cells
from smearscope.analysis.field import FieldResult, channels_of
from smearscope.analysis.viewing import read_channels
from smearscope.errors import InputError
from smearscope.images import decode_images, is_image_name, read_file, read_image, stained_view
from smearscope.labels import UNIDENTIFIED
from smearscope.optics.false_colour import phase_picture, tdr_picture
from smearscope.optics.matching import match_fields, white_balanced
from smearscope.optics.phase import recover_phase
from smearscope_device.simulator.cell_art import DRAWABLE_LABELS
from smearscope_device.simulator.smear import draw_smear
from smearscope_device.simulator.tissue import Tissue, tissue_of
from smearscope_export.data.crops import CROP_PIXEL_UM, CellExample
from smearscope_export.data.labelling import DRAWN, LAB
from smearscope_export.data.sources import LabelledImage
from smearscope_export.data.unstaining import simulate_channels, tissue_from

_log = logging.getLogger(__name__)
_COLOUR_SUFFIX = "-colour"


@dataclass(frozen=True, eq=False)
class Pair:
    """Both sides at the classifier's scale. `channels` is a tissue to simulate them from, or the
    mode and false-colour picture of real ones.
    """

    rgb: NDArray[np.uint8]
    channels: Tissue | tuple[str, NDArray[np.uint8]]
    pixel_size_um: float = CROP_PIXEL_UM

    def has(self, mode: str) -> bool:
        return isinstance(self.channels, Tissue) or self.channels[0] == mode

    def picture(self, mode: str, rng: np.random.Generator) -> NDArray[np.uint8]:
        if isinstance(self.channels, Tissue):
            planes = simulate_channels(self.channels, mode, rng).values()
            return tdr_picture(*planes) if mode == "tdr" else phase_picture(*planes)
        return self.channels[1]


def _rescaled(rgb: NDArray[np.uint8], pixel_size_um: float) -> NDArray[np.uint8]:
    zoom = pixel_size_um / CROP_PIXEL_UM
    return np.asarray(
        cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), np.uint8
    )


def simulated_cells(analyzer: Analyzer, images: Sequence[LabelledImage]) -> Iterator[CellExample]:
    """Each image's labelled cell, on a pair whose compartments the analyzer outlined."""
    for image in images:
        rgb = _rescaled(image.read_rgb(), image.pixel_size_um)
        if image.label and (result := analyzer.analyze(rgb, CROP_PIXEL_UM)).status == "ok":
            pair = Pair(white_balanced(rgb), tissue_from(result))
            yield CellExample(image.source, image.label, pair, (rgb.shape[1] / 2, rgb.shape[0] / 2))


def red_bystanders(cells: Sequence[CellExample], rng: np.random.Generator) -> Iterator[CellExample]:
    """A red cell from each simulated pair: a virtual stain sometimes paints one as a white cell."""
    for cell in cells:
        assert isinstance(cell.image, Pair) and isinstance(cell.image.channels, Tissue)
        tissue = cell.image.channels
        if tissue.is_red.any():
            number = rng.choice(np.flatnonzero(tissue.is_red))
            if len(pixels := np.argwhere(tissue.cell_number == number)):
                row, column = pixels.mean(axis=0) + 0.5
                yield CellExample(cell.source, "erythrocyte", cell.image, (column, row))


def drawn_pair_cells(per_class: int, rng: np.random.Generator) -> Iterator[CellExample]:
    for label in DRAWABLE_LABELS * per_class:
        slide = draw_smear(160, 160, CROP_PIXEL_UM, [label], rng, red_cover=rng.uniform(0.1, 0.6))
        centre_px = slide.cells[0].x_um / CROP_PIXEL_UM, slide.cells[0].y_um / CROP_PIXEL_UM
        yield CellExample(
            DRAWN, label, Pair(white_balanced(slide.rgb), tissue_of(slide)), centre_px
        )


def real_cells(analyzer: Analyzer, folder: Path, pixel_size_um: float | None) -> list[CellExample]:
    """From a saved scan of a stained smear, or a folder of TDR stacks with their colour images.

    The cells are model-labelled, from the colour image.
    """
    if (description := folder / "raw" / "scan.json").exists():
        folder = description.parent
        pixel_size_um = json.loads(description.read_bytes())["pixel_size_um"]
    files = sorted(filter(is_image_name, folder.iterdir()))
    colours = {
        p.stem.removesuffix(_COLOUR_SUFFIX): p for p in files if p.stem.endswith(_COLOUR_SUFFIX)
    }
    cells = []
    for path in (path for path in files if path not in colours.values()):
        try:
            mode, picture, rgb = _read_pair(path, colours.get(path.stem))
        except InputError as error:
            _log.warning("%s is left out: %s", path, error)
            continue
        if (result := analyzer.analyze(rgb, pixel_size_um)).status != "ok":
            _log.warning("%s is left out: %s", path, result.reason)
            continue
        sides = (_rescaled(each, result.pixel_size_um) for each in (white_balanced(rgb), picture))
        cells += _named_cells(result, Pair(next(sides), (mode, next(sides))))
    if not cells:
        raise InputError(f"{folder} holds no field from which to learn")
    return cells


def _read_pair(path: Path, colour: Path | None) -> tuple[str, NDArray[np.uint8], NDArray[np.uint8]]:
    """The mode, the false-colour picture, and the stained image on the same pixels."""
    images = decode_images(read_file(path))
    if len(images) != 3:
        stained = read_channels(channels_of("cslim", images))
        return "phase", phase_picture(recover_phase(stained.frames)), stained.picture
    if colour is None:
        raise InputError(f"there is no {path.stem}{_COLOUR_SUFFIX} image beside it")
    picture = read_channels(channels_of("tdr", images)).picture
    rgb = stained_view(read_image(colour))
    to_stack = match_fields(rgb, np.ascontiguousarray(picture[..., 1]))
    # The colour camera's field, at the stack's scale.
    zoom = float(np.sqrt(np.linalg.det(to_stack[:, :2])))
    rgb = np.asarray(
        cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), np.uint8
    )
    from_zoomed = np.array([[1, 0, (1 - zoom) / 2], [0, 1, (1 - zoom) / 2], [0, 0, zoom]]) / zoom
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(picture, to_stack @ from_zoomed, rgb.shape[1::-1], flags=flags)
    return "tdr", np.asarray(moved, np.uint8), rgb


def _named_cells(result: FieldResult, pair: Pair) -> list[CellExample]:
    """Those that the classifier named, and one red cell, so that every field is painted."""
    assert isinstance(result.cells, Cells)
    zoom = result.pixel_size_um / CROP_PIXEL_UM
    cells = [result.cells[row] for row in result.cells.embeddings]
    cells += [cell for cell in result.cells if cell.label == "erythrocyte" and not cell.on_border][
        :1
    ]
    return [
        CellExample(LAB, cell.label, pair, (cell.centre[0] * zoom, cell.centre[1] * zoom))
        for cell in cells
        if cell.label != UNIDENTIFIED and not cell.on_border
    ]
