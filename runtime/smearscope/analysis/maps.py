"""Per-pixel maps of a field's cells."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from smearscope.labels import LABELS
from smearscope_proto.v1.result_pb2 import Cell

# A map's value for a label is its place in LABELS plus 1; 0 is background.
_PALETTE = (
    "000000 1f77b4 aec7e8 2ca02c 98df8a 9467bd ff7f0e 17becf bcbd22 dbdb8d e377c2 ff0000"
    " 8c564b c7c7c7 7f7f7f ffdd57 e6b800 a68500 e8a0a0 ffffff"
)
CLASS_COLOURS = dict(zip(LABELS, _PALETTE.split()[1:], strict=True))


def numbered_outlines(
    outlines_px: Sequence[NDArray[np.floating]], shape: tuple[int, ...]
) -> NDArray[np.int32]:
    """Each pixel holds 1 plus the index of the last outline that has its centre, or 0."""
    numbers = np.zeros(shape[:2], np.int32)
    fraction_bits = 4
    for number, outline in enumerate(outlines_px, 1):
        # OpenCV also fills every pixel that the edge touches, so the edge moves in to make up.
        spokes = outline - outline.mean(axis=0)
        inward = 0.45 * spokes / np.maximum(np.linalg.norm(spokes, axis=1, keepdims=True), 0.45)
        points = np.round((outline - inward - 0.5) * 2**fraction_bits).astype(np.int32)
        cv2.fillPoly(numbers, [points], number, shift=fraction_bits)
    return numbers


def cell_number_map(cells: Sequence[Cell], shape: tuple[int, ...]) -> NDArray[np.int32]:
    """1 plus each cell's index. A pixel in two outlines goes to the more confident cell."""
    order = np.argsort([cell.confidence for cell in cells], kind="stable")
    outlines = [np.reshape(cells[index].outline[:], (-1, 2)) for index in order.tolist()]
    return np.concatenate([[0], order + 1]).astype(np.int32)[numbered_outlines(outlines, shape)]


def class_map(cells: Sequence[Cell], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    values = np.array([0, *(LABELS.index(cell.label) + 1 for cell in cells)], np.uint8)
    return values[cell_number_map(cells, shape)]


def majority(maps: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """Each pixel's most common value. A tie goes to the earliest map."""
    winner, most = maps[0].copy(), np.zeros(maps[0].shape, np.uint8)
    for candidate in maps[: len(maps) - 1]:
        votes = np.sum([candidate == other for other in maps], axis=0, dtype=np.uint8)
        np.copyto(winner, candidate, where=votes > most)
        np.maximum(most, votes, out=most)
    return winner


def indexed_png(values: NDArray[np.uint8]) -> bytes:
    image, buffer = Image.fromarray(values), io.BytesIO()
    image.putpalette(bytes.fromhex(_PALETTE))
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
