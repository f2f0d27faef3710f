"""Transmission, DAPI and red images of a smear that is stained with Giemsa and DAPI."""

import numpy as np

from smearscope_device.simulator.cell_art import Floats
from smearscope_device.simulator.smear import Slide
from smearscope_device.simulator.tissue import Tissue, tissue_of


def fluoresce(tissue: Tissue, rng: np.random.Generator) -> dict[str, Floats]:
    """Noiseless channels from 0 to 1. Each cell takes up its own dose of each dye."""
    density, nucleus = tissue.density(), tissue.soft(tissue.nucleus)
    in_cell = tissue.soft(tissue.cell_number > 0)
    is_red = tissue.soft(tissue.is_red[tissue.cell_number])
    spectrum = rng.dirichlet((4, 6, 3)).astype(np.float32)
    transmission = np.exp(-density * np.float32(rng.uniform(0.7, 1.3))) @ spectrum

    dapi = nucleus * tissue.for_each_cell(rng, 0.4, 0.75) * (1 + 0.9 * tissue.grain)
    dapi += in_cell * (1 - nucleus) * tissue.for_each_cell(rng, 0.3, 1) * rng.uniform(0, 0.08)
    # It is the eosin in Giemsa that shines; azure, which absorbs red light, quenches it.
    eosin = np.maximum(density[..., 2] - 0.3 * density[..., 0], 0) * np.exp(-density[..., 0])
    red = (eosin + rng.uniform(0.03, 0.15) * in_cell) * tissue.for_each_cell(rng, 0.7, 1.3)
    red *= (1 + is_red * rng.uniform(-0.6, 0.4)) * (1 - nucleus * rng.uniform(0.2, 0.8))

    def seen(light: Floats) -> Floats:
        glow = rng.uniform(0.05, 0.25) * tissue.soft(light, 2.0) + rng.uniform(0.01, 0.06)
        return np.asarray(np.clip(tissue.soft(light, rng.uniform(0.1, 0.25)) + glow, 0, 1))

    return {
        "transmission": np.clip(0.85 * transmission, 0, 1),
        "dapi": seen(dapi),
        "red": seen(red),
    }


def tdr_channels(slide: Slide) -> dict[str, Floats]:
    return fluoresce(tissue_of(slide), np.random.default_rng(0))
