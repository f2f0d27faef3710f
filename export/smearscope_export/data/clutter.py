"""Pictures with no cells in them, so that the finder learns to find nothing."""

import string

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_export.data.imaging import Floats


def draw_clutter(side_px: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Textured regions under shapes, lines and letters, bent and shaded like a photograph."""
    picture = _texture(side_px, rng)
    for _ in range(rng.choice([0, 1, 3, 6])):
        relief = _clouds(side_px, rng.uniform(0.7, 1.6), rng)[..., :1]
        cover = np.clip((relief - rng.uniform(0, 1)) * rng.uniform(2, 25), 0, 1)
        picture += cover * (_texture(side_px, rng) - picture)
    rgb = picture.clip(1, 255).astype(np.uint8)
    for _ in range(rng.choice([0, 0, 5, 25, 80])):
        _draw_shape(rgb, rng)

    grid = np.dstack(np.meshgrid(*[np.arange(side_px, dtype=np.float32)] * 2))
    bend = _clouds(side_px, 1.4, rng)[..., :2] * np.float32(rng.choice([0, 4, 12]))
    bent = cv2.remap(rgb, grid + bend, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    shade = np.exp(_clouds(side_px, rng.uniform(0.3, 1.2), rng)[..., :1] * rng.uniform(0, 0.4))
    return np.asarray((bent * shade).clip(1, 255), np.uint8)


def _clouds(side_px: int, smoothness: float, rng: np.random.Generator) -> Floats:
    """Three channels of fractal noise, of unit variance."""
    clouds = np.zeros((side_px, side_px, 3), np.float32)
    for cells in (3, 6, 12, 24, 48, 96):
        noise = rng.standard_normal((cells, cells, 3), np.float32)
        octave = cv2.resize(noise, (side_px, side_px), interpolation=cv2.INTER_CUBIC)
        clouds += octave / np.float32(cells**smoothness)
    return np.asarray(clouds / clouds.std())


def _colour(rng: np.random.Generator) -> NDArray[np.float64]:
    return (rng.uniform(20, 235) * np.exp(rng.normal(0, 0.3, 3))).clip(1, 255)


def _texture(side_px: int, rng: np.random.Generator) -> Floats:
    tint = rng.uniform(0.3, 0.6, (3, 1)) + rng.normal(0, rng.uniform(0, 0.3), (3, 3))
    grain = cv2.transform(_clouds(side_px, rng.uniform(0, 1.2), rng), tint)
    return np.asarray(_colour(rng) * np.exp(grain * rng.uniform(0, 0.5)), np.float32)


def _draw_shape(rgb: NDArray[np.uint8], rng: np.random.Generator) -> None:
    colour = _colour(rng).tolist()
    points = rng.uniform(0, len(rgb), 2) + rng.normal(0, rng.uniform(5, 40), (4, 2))
    start, end = points[:2].astype(int).tolist()
    match rng.integers(4):
        case 0:
            cv2.fillPoly(rgb, [points.astype(np.int32)], colour, cv2.LINE_AA)
        case 1:
            cv2.rectangle(rgb, start, end, colour, -1)
        case 2:
            cv2.line(rgb, start, end, colour, int(rng.integers(1, 7)), cv2.LINE_AA)
        case _:
            text = "".join(rng.choice(list(string.ascii_letters + string.digits), 8))
            cv2.putText(rgb, text, start, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.4, 2), colour)
