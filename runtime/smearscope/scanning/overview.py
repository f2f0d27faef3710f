"""The fields of a scan, stitched into one small picture."""

import math
from collections import defaultdict

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.scanning.mosaic import ISLAND_SPACING_UM
from smearscope_device.protocols import Point

type Picture = NDArray[np.uint8]

OVERVIEW = "overview.jpg"
_PIXEL_UM = 1.0
_MOST_SIDE_PX = 4096
_UNSEEN_GREY = 64
_GAP_UM = 30.0


class Overview:
    """Keeps a thumbnail of each field. Islands of a hand-driven count stand side by side."""

    def __init__(self) -> None:
        self._islands: dict[int, list[tuple[Point, Picture]]] = defaultdict(list)

    def add(self, view: Picture, corner_um: Point, pixel_size_um: float) -> None:
        island = round(corner_um[1] / ISLAND_SPACING_UM)
        self._islands[island].append((corner_um, _scaled(view, pixel_size_um / _PIXEL_UM)))

    def picture(self) -> Picture | None:
        """RGB, at 1 µm a pixel unless that would be too large."""
        if not (placed := self._laid_out()):
            return None
        size_px = np.max([corner + small.shape[1::-1] for corner, small in placed], axis=0)
        scale = min(_MOST_SIDE_PX / size_px.max(), 1)
        canvas = np.full((*(size_px[::-1] * scale + 2).astype(int), 3), _UNSEEN_GREY, np.uint8)
        for corner_px, small in placed:
            (x, y), patch = (corner_px * scale).round().astype(int), _scaled(small, scale)
            canvas[y : y + patch.shape[0], x : x + patch.shape[1]] = patch
        return canvas

    def _laid_out(self) -> list[tuple[NDArray[np.float64], Picture]]:
        per_row = math.ceil(math.sqrt(len(self._islands)))
        placed: list[tuple[NDArray[np.float64], Picture]] = []
        left_px = top_px = bottom_px = 0.0
        for number, fields in enumerate(self._islands.values()):
            if number and number % per_row == 0:
                left_px, top_px = 0.0, bottom_px
            corners_px = np.array([corner_um for corner_um, _ in fields]) / _PIXEL_UM
            corners_px += np.array([left_px, top_px]) - corners_px.min(axis=0)
            placed += zip(corners_px, (small for _, small in fields), strict=True)
            far_px = corners_px.max(axis=0) + fields[0][1].shape[1::-1] + _GAP_UM / _PIXEL_UM
            left_px, bottom_px = far_px[0], max(bottom_px, far_px[1])
        return placed


def _scaled(picture: Picture, scale: float) -> Picture:
    size_px = [max(round(side * scale), 1) for side in picture.shape[1::-1]]
    return np.asarray(cv2.resize(picture, size_px, interpolation=cv2.INTER_AREA), np.uint8)
