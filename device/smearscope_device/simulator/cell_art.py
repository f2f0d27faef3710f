"""Draws one Wright-stained cell as optical density and phase."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
type Density = tuple[float, float, float]

OUTLINE_POINTS = 48
_ANGLES_RAD = np.arange(OUTLINE_POINTS) * (2 * np.pi / OUTLINE_POINTS)
_EDGE_UM = 0.25

_HAEMOGLOBIN: Density = (0.20, 0.42, 0.30)
_CHROMATIN: Density = (1.15, 1.90, 0.50)
_PINK: Density = (0.17, 0.27, 0.12)
_BLUE: Density = (0.52, 0.46, 0.08)
_GREY: Density = (0.35, 0.38, 0.13)
_AZURE: Density = (0.45, 0.80, 0.25)


@dataclass(frozen=True)
class _Look:
    diameter_um: float
    cytoplasm: Density
    nucleus: str = ""
    nucleus_darkness: float = 1.0
    granules: Density = _AZURE
    granule_um: float = 0.2
    granule_cover: float = 0.0
    raggedness: float = 0.02


_LOOKS = {
    "segmented_neutrophil": _Look(13.5, _PINK, "lobes", granules=(0.15, 0.25, 0.1),
                                  granule_cover=0.3),
    "band_neutrophil": _Look(13.5, _PINK, "band", 0.9, (0.15, 0.25, 0.1), granule_cover=0.3),
    "lymphocyte": _Look(9.5, _BLUE, "round"),
    "monocyte": _Look(16.5, _GREY, "kidney", 0.62, raggedness=0.04),
    "eosinophil": _Look(13.5, (0.2, 0.45, 0.3), "two lobes", 0.9, (0.05, 0.5, 0.4), 0.3, 0.6),
    "basophil": _Look(11.5, (0.35, 0.6, 0.2), "two lobes", 0.6, (1.0, 1.5, 0.55), 0.35, 0.42),
    "platelet": _Look(2.6, (0.35, 0.5, 0.14), granule_cover=0.45, raggedness=0.07),
    "artefact": _Look(7.0, (0.0, 0.0, 0.0), raggedness=0.16),
    "erythrocyte": _Look(7.4, _HAEMOGLOBIN),
}  # fmt: skip
DRAWABLE_LABELS = tuple(_LOOKS)


@dataclass(frozen=True)
class CellArt:
    """Square patches centred on the cell."""

    density: Floats
    phase_rad: Floats
    cover: Floats
    nucleus: NDArray[np.bool_]


def draw_radii_um(label: str, rng: np.random.Generator) -> Floats:
    """A closed, slightly irregular outline of the class's usual size, from +x towards +y."""
    look = _LOOKS[label]
    harmonics = np.arange(2, 7)[:, None]
    amplitudes = rng.normal(0, look.raggedness * 2, (5, 1)) / (harmonics - 1)
    if label == "erythrocyte" and rng.random() < 0.08:
        amplitudes[0] = rng.uniform(0.1, 0.3)  # an elliptocyte
    waves = amplitudes * np.cos(harmonics * _ANGLES_RAD + rng.uniform(0, 2 * np.pi, (5, 1)))
    spread = 0.22 if label in ("platelet", "artefact") else 0.08
    radius_um = look.diameter_um / 2 * rng.uniform(1 - 1.5 * spread, 1 + 1.5 * spread)
    return np.asarray(radius_um * np.exp(waves.sum(axis=0).clip(-0.5, 0.5)), np.float32)


def draw_cell(
    label: str, radii_um: Floats, pixel_size_um: float, rng: np.random.Generator
) -> CellArt:
    x_um, y_um, distance_um, angle_rad = _grid(
        int(radii_um.max() / pixel_size_um) + 3, pixel_size_um
    )
    edge_um = np.interp(angle_rad, _ANGLES_RAD, radii_um, period=2 * np.pi).astype(np.float32)
    cover = _soft(edge_um - distance_um)
    relative = distance_um / edge_um
    dome = np.sqrt(np.clip(1 - relative**6, 0, 1))
    nucleus = np.zeros_like(cover)
    if label == "erythrocyte":
        pallor = rng.uniform(0.1, 0.8) * np.exp(-((relative / rng.uniform(0.3, 0.55)) ** 3))
        thickness = (0.6 + 0.4 * dome) * (1 - pallor) * rng.uniform(0.85, 1.15)
        density, phase_rad = thickness[..., None] * _rgb(_HAEMOGLOBIN), thickness * dome * 0.9
    elif label == "artefact":
        density, phase_rad = _debris(cover.shape, pixel_size_um, rng), dome * 0.5
    else:
        look = _LOOKS[label]
        nucleus = _nucleus(look.nucleus, x_um, y_um, float(radii_um.mean()), rng)
        density = _stain(look, nucleus, pixel_size_um, rng)
        phase_rad = dome * (0.7 + 0.5 * nucleus)
    return CellArt(
        (density * cover[..., None]).astype(np.float32),
        (phase_rad * cover).astype(np.float32),
        cover,
        nucleus * cover > 0.5,
    )


@cache
def _grid(half_px: int, pixel_size_um: float) -> tuple[Floats, Floats, Floats, Floats]:
    axis_um = np.arange(-half_px, half_px + 1, dtype=np.float32) * np.float32(pixel_size_um)
    x_um, y_um = np.meshgrid(axis_um, axis_um)
    return x_um, y_um, np.hypot(x_um, y_um), np.arctan2(y_um, x_um)


def _rgb(density: Density) -> Floats:
    return np.array(density, np.float32)


def _soft(depth_um: Floats) -> Floats:
    return np.clip(0.5 + depth_um / _EDGE_UM, 0, 1).astype(np.float32)


def _grain(shape: tuple[int, ...], size_px: float, rng: np.random.Generator) -> Floats:
    """Smooth noise of unit variance."""
    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), max(size_px, 0.5))
    return np.asarray(noise / noise.std(), np.float32)


def _speckle(
    shape: tuple[int, ...], size_px: float, cover: float, rng: np.random.Generator
) -> Floats:
    grain = _grain(shape, size_px, rng)
    return np.asarray(np.clip(0.5 + 1.5 * (grain - np.quantile(grain, 1 - cover)), 0, 1))


def _nucleus(
    form: str, x_um: Floats, y_um: Floats, radius_um: float, rng: np.random.Generator
) -> Floats:
    """A chain of discs along an arc: (arc radius, sweep, disc radii), in cell radii."""
    if not form:
        return np.zeros_like(x_um)
    lobes = int(rng.integers(3, 5))
    arc, sweep_rad, discs = {
        "round": (0.07, 1.0, [rng.uniform(0.76, 0.84)] * 2),
        "kidney": (0.33, 3.0, [rng.uniform(0.38, 0.44)] * 9),
        "band": (0.5, 4.0, [rng.uniform(0.18, 0.22)] * 24),
        "two lobes": (0.44, 2.5, _beads(2, 0.35, rng)),
        "lobes": (0.48, 1.4 * (lobes - 1), _beads(lobes, 0.26, rng)),
    }[form]
    angles_rad = rng.uniform(0, 2 * np.pi) + np.linspace(0, sweep_rad, len(discs))
    depth_um = np.full_like(x_um, -np.inf)
    for angle_rad, disc in zip(angles_rad, discs, strict=True):
        centre_um = arc * radius_um * np.exp(1j * angle_rad)
        distance_um = np.hypot(x_um - centre_um.real, y_um - centre_um.imag)
        depth_um = np.maximum(depth_um, disc * radius_um - distance_um)
    return _soft(depth_um + 0.12 * _grain(x_um.shape, len(x_um) / 16, rng))


def _beads(lobes: int, lobe_radius: float, rng: np.random.Generator) -> list[float]:
    """Lobes joined by thin filaments."""
    discs = [0.045] * (12 * (lobes - 1) + 1)
    discs[::12] = list(lobe_radius * rng.uniform(0.88, 1.12, lobes))
    return discs


def _stain(look: _Look, nucleus: Floats, pixel_size_um: float, rng: np.random.Generator) -> Floats:
    shape = nucleus.shape
    cytoplasm = (
        _rgb(look.cytoplasm) * (1 + 0.08 * _grain(shape, 0.4 / pixel_size_um, rng))[..., None]
    )
    clumps = 1 + 0.14 * _grain(shape, 0.35 / pixel_size_um, rng)
    chromatin = _rgb(_CHROMATIN) * (look.nucleus_darkness * clumps)[..., None]
    density = cytoplasm + nucleus[..., None] * (chromatin - cytoplasm)
    if look.granule_cover:
        granules = _speckle(shape, 0.7 * look.granule_um / pixel_size_um, look.granule_cover, rng)
        density += (granules * (1 - 0.6 * nucleus))[..., None] * _rgb(look.granules)
    return np.asarray(density * rng.uniform(0.9, 1.1), np.float32)


def _debris(shape: tuple[int, ...], pixel_size_um: float, rng: np.random.Generator) -> Floats:
    """Stain precipitate, or dust that is grey or brown."""
    colour = _rgb(_CHROMATIN) if rng.random() < 0.4 else np.sort(rng.uniform(0.8, 1.3, 3))
    specks = _speckle(shape, rng.uniform(0.15, 0.8) / pixel_size_um, rng.uniform(0.2, 0.8), rng)
    return np.asarray(specks[..., None] * colour * rng.uniform(0.5, 1.8), np.float32)
