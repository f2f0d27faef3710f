"""A smear as compartments, from which its unstained phase is simulated."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_device.simulator.cell_art import Floats
from smearscope_device.simulator.smear import Slide

WAVELENGTH_UM = 0.55


@dataclass(frozen=True)
class Tissue:
    """`cell_number` is 0 on bare glass, and `is_red` has an entry for each number, 0 included.

    `transmittance` is the stained smear's, with bare glass at 1.
    """

    pixel_size_um: float
    transmittance: NDArray[np.floating]
    cell_number: NDArray[np.integer]
    is_red: NDArray[np.bool_]
    nucleus: NDArray[np.bool_]

    def density(self) -> Floats:
        return np.asarray(-np.log(np.maximum(self.transmittance, 0.02, dtype=np.float32)))

    def soft(self, values: NDArray[np.generic], blur_um: float = 0.15) -> Floats:
        blur_px = blur_um / self.pixel_size_um
        return np.asarray(cv2.GaussianBlur(values.astype(np.float32), (0, 0), blur_px), np.float32)

    def for_each_cell(self, rng: np.random.Generator, low: float, high: float) -> Floats:
        """A map in which each cell has a random value of its own."""
        return np.asarray(
            rng.uniform(low, high, len(self.is_red)).astype(np.float32)[self.cell_number]
        )

    @cached_property
    def grain(self) -> NDArray[np.float16]:
        """Where granules and chromatin clumps lie, whatever their colour and depth of stain."""
        grey = self.density().mean(axis=2)
        grain = np.zeros_like(grey)
        for part in (self.nucleus, (self.cell_number > 0) & ~self.nucleus):
            level = self.soft(grey * part, 0.7) / (self.soft(part, 0.7) + 1e-3)
            grain += part * (grey - level) / (level + 0.3)
        return grain.astype(np.float16)

    @cached_property
    def dome(self) -> NDArray[np.float16]:
        """Height from 0 at a cell's rim to 1 at 1.5 µm inside it."""
        numbers = self.cell_number.astype(np.float32)
        is_inner = (cv2.erode(numbers, np.ones((2, 2))) == numbers) & (numbers > 0)
        depth_px = cv2.distanceTransform(is_inner.astype(np.uint8), cv2.DIST_L2, 3) + 0.5
        rise = np.minimum(depth_px * self.pixel_size_um / 1.5, 1) * (numbers > 0)
        return np.asarray(np.sqrt(rise * (2 - rise)), np.float16)


def tissue_of(slide: Slide) -> Tissue:
    """Of a drawn slide."""
    cell_number = np.zeros(slide.phase_rad.shape, np.int32)
    for number, cell in reversed(list(enumerate(slide.cells, 1))):
        angles_rad = np.linspace(0, 2 * np.pi, len(cell.radii_um), endpoint=False)
        rim = cell.x_um + 1j * cell.y_um + cell.radii_um * np.exp(1j * angles_rad)
        points = (np.stack([rim.real, rim.imag], axis=1) / slide.pixel_size_um - 0.5) * 16
        cv2.fillPoly(cell_number, [points.astype(np.int32)], number, shift=4)
    is_red = np.array([False, *(cell.label == "erythrocyte" for cell in slide.cells)])
    transmittance = slide.rgb / slide.rgb.max(axis=0).max(axis=0).astype(np.float32)
    nucleus = np.zeros_like(cell_number, bool) if slide.nucleus is None else slide.nucleus
    return Tissue(slide.pixel_size_um, transmittance, cell_number, is_red, nucleus)


def unstained_phase_rad(tissue: Tissue, rng: np.random.Generator) -> Floats:
    """The true phase in a watery medium: thickness times excess refractive index.

    The stained image gives only the shapes. Each cell draws its own thickness, and its own index
    for each compartment; one nucleus in four is less refractive than its cytoplasm.
    """
    is_red = tissue.is_red[tissue.cell_number]
    # A red cell is uniform inside, so its stain does show its thickness.
    green = tissue.soft(tissue.density()[..., 1], 0.3)
    usual = float(np.median(green[is_red])) if is_red.any() else 1.0
    red_um = tissue.for_each_cell(rng, 1.6, 2.2) * np.clip(green / max(usual, 0.05), 0.15, 1.25)
    red_index = tissue.for_each_cell(rng, 0.055, 0.07)

    is_denser = tissue.for_each_cell(rng, 0, 1) < 0.75
    nucleus_step = np.where(
        is_denser, tissue.for_each_cell(rng, 0.008, 0.03), -tissue.for_each_cell(rng, 0.007, 0.014)
    )
    white_index = (
        tissue.for_each_cell(rng, 0.022, 0.04) + tissue.soft(tissue.nucleus) * nucleus_step
    )
    white_index += tissue.for_each_cell(rng, 0.015, 0.04) * tissue.grain
    white_um = tissue.for_each_cell(rng, 1.5, 2.8)

    path_um = np.where(is_red, red_um * red_index, white_um * np.maximum(white_index, 0.002))
    return np.asarray(2 * np.pi / WAVELENGTH_UM * path_um * tissue.dome, np.float32)
