"""Training examples for the finder: a small tile, and what is known about each place in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.finding import OTHER
from smearscope_device.simulator.cell_art import DRAWABLE_LABELS
from smearscope_device.simulator.smear import Slide, draw_smear, slide_from_image
from smearscope_export.data.clutter import draw_clutter
from smearscope_export.data.imaging import (
    Floats,
    expose,
    overstain,
    reimage,
    restain,
    understain,
    white_of,
)
from smearscope_export.data.outlines import (
    KINDS,
    RAYS,
    Outlines,
    drawn_outlines,
    traced_outlines,
)
from smearscope_export.data.sources import LabelledImage

FINDER_PIXEL_UM = 0.3
STRIDE_PX = 4
TILE_PX = 128

_GRID = TILE_PX // STRIDE_PX
_GRID_PX = (np.arange(_GRID, dtype=np.float32) + 0.5) * STRIDE_PX
_SOURCE_SHARES = {
    "pbc": 0.46, "drawn": 0.12, "jhu": 0.09, "raabin": 0.08, "chula_rbc": 0.06, "bccd": 0.05,
    "clutter": 0.1, "aslan": 0.04, "marrow": 0.03, "zheng": 0.02,
}  # fmt: skip
_OTHER_SOURCE_SHARE = 0.1
# A cell cut so that less than this is left in view is neither a cell nor background.
_SLIVER_PX = 3.0

type TileSource = LabelledImage | Slide


def _maps(channels: int) -> Floats:
    return np.zeros((channels, _GRID, _GRID), np.float32)


@dataclass
class Tile:
    """`shape` holds the offset to the centre in grid steps, then each ray's log radius."""

    rgb: NDArray[np.uint8] = field(
        default_factory=lambda: np.zeros((TILE_PX, TILE_PX, 3), np.uint8)
    )
    heat: Floats = field(default_factory=lambda: _maps(KINDS))
    heat_weight: Floats = field(default_factory=lambda: _maps(KINDS) + 1)
    loose: Floats = field(default_factory=lambda: _maps(1))
    shape: Floats = field(default_factory=lambda: _maps(2 + RAYS))
    shape_weight: Floats = field(default_factory=lambda: _maps(2 + RAYS))


class TileSampler:
    def __init__(self, images: Sequence[LabelledImage], drawn_count: int = 2500) -> None:
        rng = np.random.default_rng(0)
        self._sources: dict[str, list[TileSource]] = {
            "drawn": [_drawn_slide(rng) for _ in range(drawn_count)],
            "clutter": [slide_from_image(draw_clutter(160, rng), 0.3) for _ in range(drawn_count)],
        }
        for image in images:
            # A boxed image teaches far more than one with a single label.
            self._sources.setdefault(image.source, []).extend([image] * (8 if image.boxes else 1))
        shares = np.array([_SOURCE_SHARES.get(name, _OTHER_SOURCE_SHARE) for name in self._sources])
        self._shares = shares / shares.sum()
        self._traced = cache(traced_outlines)

    def sample(self, rng: np.random.Generator) -> Tile:
        # The wide zooms let the finder measure red cells when the pixel size is unknown.
        zoom = np.exp(rng.uniform(-1, 1) * (0.25 if rng.random() < 0.6 else 0.65))
        seam_px = STRIDE_PX * int(rng.integers(8, _GRID - 8))
        panels = [(0, seam_px), (seam_px, TILE_PX)] if rng.random() < 0.2 else [(0, TILE_PX)]
        tile = Tile()
        transmittance = np.ones((TILE_PX, TILE_PX, 3), np.float32)
        inside = np.zeros((TILE_PX, TILE_PX, 1), np.uint8)
        for panel in panels:
            self._paste(tile, transmittance, inside, panel, zoom, rng)

        strength = 1.0 if rng.random() < 0.75 else 0.3
        if (chance := rng.random()) < 0.25:
            transmittance, strength = overstain(transmittance, rng), 0.5
        elif chance < 0.37:
            transmittance, strength = understain(transmittance, rng), 0.5
        seen = reimage(restain(transmittance, rng, strength), FINDER_PIXEL_UM, rng, strength)
        if rng.random() < 0.3:
            seen = seen * _uneven_light(tile, rng)
        tile.rgb = expose(seen, rng, strength)[0] * inside
        return tile

    def _paste(
        self,
        tile: Tile,
        transmittance: Floats,
        inside: NDArray[np.uint8],
        panel: tuple[int, int],
        zoom: float,
        rng: np.random.Generator,
    ) -> None:
        images = list(self._sources.values())[rng.choice(len(self._shares), p=self._shares)]
        image = images[rng.integers(len(images))]
        known = drawn_outlines(image) if isinstance(image, Slide) else self._traced(image)
        rgb, known = _turned(image.rgb, known, rng)
        size = np.round(np.array(rgb.shape[1::-1]) * zoom * image.pixel_size_um / FINDER_PIXEL_UM)
        scale = size[0] / rgb.shape[1]
        small = cv2.resize(rgb, size.astype(int).tolist(), interpolation=cv2.INTER_AREA)

        low, high = np.array([panel[0], 0]), np.array([panel[1], TILE_PX])
        slack = high - low - size
        wander = 40 if rng.random() < 0.25 else 0
        origin = low + rng.uniform(np.minimum(slack, 0) - wander, np.maximum(slack, 0) + wander)
        origin = np.clip(origin, low - size + 16, high - 16).astype(int)
        low, high = np.maximum(low, origin), np.minimum(high, origin + size).astype(int)
        (x0, y0), (x1, y1) = low - origin, high - origin
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        transmittance[window] = small[y0:y1, x0:x1] / white_of(rgb)
        inside[window] = 1
        mark_cells(tile, known, scale, origin, low, high)


def _drawn_slide(rng: np.random.Generator) -> Slide:
    """From severe anaemia to rouleaux, and from no white cell to a field packed with them."""
    whites = [label for label in DRAWABLE_LABELS if label != "erythrocyte"]
    labels = rng.choice(whites, rng.choice([0, 1, 2, 3, 12])).tolist()
    cover, overlap = (rng.uniform(0.05, 0.8), 0.08) if rng.random() < 0.6 else (1.1, 0.3)
    return draw_smear(256, 256, 0.2, labels, rng, cover, overlap)


def _turned(
    rgb: NDArray[np.uint8], known: Outlines, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], Outlines]:
    """One of the square's eight symmetries."""
    points = np.vstack([known.centres_px, known.loose_centre_px or (0, 0)])
    rays = np.arange(RAYS)
    order = rays
    for _ in range(rng.integers(8)):
        # A transposition then a flip is a quarter turn, so alternating them reaches all eight.
        if (order[1] - order[0]) % RAYS == 1:
            rgb, points = np.asarray(cv2.transpose(rgb)), points[:, ::-1]
            order = order[(RAYS // 4 - rays) % RAYS]
        else:
            rgb, points = rgb[::-1], points * (1, -1) + (0, len(rgb))
            order = order[-rays % RAYS]
    loose = known.loose_centre_px and (points[-1, 0], points[-1, 1])
    radii_px, trust = known.radii_px[:, order], known.trust[:, order]
    return rgb, Outlines(points[:-1], known.kinds, radii_px, trust, known.complete_kinds, loose)


def mark_cells(
    tile: Tile,
    known: Outlines,
    scale: float,
    origin: NDArray[np.int_],
    low: NDArray[np.int_],
    high: NDArray[np.int_],
) -> None:
    """A peak sits amid the part of a cell that is in view, and points to its true centre."""
    (x0, y0), (x1, y1) = low // STRIDE_PX, -(-high // STRIDE_PX)
    for kind in set(range(KINDS)) - set(known.complete_kinds):
        tile.heat_weight[kind, y0:y1, x0:x1] = 0
    if known.loose_centre_px:
        spot = np.array(known.loose_centre_px) * scale + origin
        if (spot > low + 8).all() and (spot < high - 8).all():
            column, row = (spot // STRIDE_PX).astype(int)
            tile.loose[0, row, column] = 1
            tile.heat_weight[:OTHER, row - 1 : row + 2, column - 1 : column + 2] = 1

    centres, radii = known.centres_px * scale + origin, known.radii_px * scale
    radius = radii.mean(axis=1, keepdims=True)
    seen_low, seen_high = np.maximum(centres - radius, low), np.minimum(centres + radius, high)
    gap = np.linalg.norm(centres - np.clip(centres, low, high), axis=1)
    depth = radius[:, 0] - gap
    shown = np.flatnonzero(depth > 0)
    if not len(shown):
        return
    peaks = (seen_low + seen_high)[shown] / 2
    dx, dy = _GRID_PX - peaks[:, 0, None, None], _GRID_PX[:, None] - peaks[:, 1, None, None]
    distance2 = (dx**2 + dy**2).astype(np.float32)
    spread = np.maximum(0.33 * radius[shown, :, None], 3.0).astype(np.float32)
    bumps = np.exp((distance2.min(axis=(1, 2), keepdims=True) - distance2) / (2 * spread**2))
    is_sliver = depth[shown] < np.minimum(_SLIVER_PX, radius[shown, 0])

    for index, bump, sliver in zip(shown, bumps, is_sliver, strict=True):
        kind = known.kinds[index]
        if sliver:
            tile.heat_weight[kind][bump > 0.2] = 0
        else:
            np.maximum(tile.heat[kind], bump, out=tile.heat[kind])
            tile.heat_weight[:, bump > 0.1] = 1

    bumps[is_sliver] = 0
    rows, columns = np.nonzero(bumps.max(axis=0) > 0.4)
    nearest = bumps[:, rows, columns].argmax(axis=0)
    cell, closeness = shown[nearest], bumps[nearest, rows, columns]
    offsets = (centres[cell] - np.stack([_GRID_PX[columns], _GRID_PX[rows]], axis=1)) / STRIDE_PX
    tile.shape[:, rows, columns] = np.hstack([offsets, np.log(radii[cell])]).T
    trust = np.hstack([np.ones((len(cell), 2)), known.trust[cell]])
    tile.shape_weight[:, rows, columns] = trust.T * closeness**2


def _uneven_light(tile: Tile, rng: np.random.Generator) -> Floats:
    """A lamp off centre and, at times, the black rim of an eyepiece."""
    x = np.arange(TILE_PX, dtype=np.float32)
    angle_rad = rng.uniform(0, 2 * np.pi)
    along_px = np.cos(angle_rad) * (x - TILE_PX / 2) + np.sin(angle_rad) * (
        x[:, None] - TILE_PX / 2
    )
    light = np.exp(
        -(along_px / TILE_PX + 0.5)[..., None] * rng.uniform(0, 0.3) * rng.uniform(0.2, 1, 3)
    )
    if rng.random() < 0.3:
        beyond_px = along_px - rng.uniform(-20, 50)
        light *= np.clip(0.5 - beyond_px / rng.uniform(2, 16), rng.uniform(0, 0.1), 1)[..., None]
        beyond_px = beyond_px[STRIDE_PX // 2 :: STRIDE_PX, STRIDE_PX // 2 :: STRIDE_PX]
        for maps in (tile.heat, tile.heat_weight, tile.loose, tile.shape_weight):
            maps[:, beyond_px > -6] = 0
        tile.heat_weight[:, beyond_px > 4] = 1
    return np.asarray(light, np.float32)
