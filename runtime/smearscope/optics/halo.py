"""Takes the halo out of a phase map, and weighs cells by their phase.

A SLIM measures each point's phase against the local mean of the field, so a cell reads too low
and has a dark rim. Bare glass is known to have no phase, and that fixes what was lost.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

type Floats = NDArray[np.float32]

# The refractive increment of protein in water.
INCREMENT_UM3_PER_PG = 0.2

# The halo is smooth, so it is solved on a coarse grid.
_GRID_UM = 0.6
_HALO_RANGE_UM = (2.0, 40.0)
_FIT_SIDE = 200
_ROUNDS = 40
# A halo is believed only if it explains this much of how the glass varies.
_LEAST_EXPLAINED = 0.3


@dataclass(frozen=True)
class Corrected:
    """`halo_um` is the Gaussian width of the local mean, or 0 where no halo was found."""

    phase_rad: Floats
    halo_um: float


def remove_halo(
    measured_rad: Floats, in_cells: NDArray[np.bool_], pixel_size_um: float
) -> Corrected:
    """`in_cells` must cover everything that is not bare glass. The halo's width is fitted."""
    zoom = min(pixel_size_um / _GRID_UM, 1)

    def coarse(values: NDArray[np.generic]) -> Floats:
        small = cv2.resize(
            values.astype(np.float32), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA
        )
        return np.asarray(small, np.float32)

    measured, is_glass = coarse(measured_rad), coarse(in_cells) == 0
    if not is_glass.any():
        return Corrected(measured_rad, 0)
    top, left = (max((side - _FIT_SIDE) // 2, 0) for side in measured.shape)
    middle = np.s_[top : top + _FIT_SIDE, left : left + _FIT_SIDE]
    if not is_glass[middle].any():
        middle = np.s_[:, :]

    def misfit(log_halo_um: float) -> float:
        lost = _lost_rad(
            measured[middle], is_glass[middle], np.exp(log_halo_um) * zoom / pixel_size_um
        )
        return float((measured[middle] + lost)[is_glass[middle]].var())

    best = minimize_scalar(misfit, bounds=np.log(_HALO_RANGE_UM), options={"xatol": 0.03})
    if best.fun >= (1 - _LEAST_EXPLAINED) * measured[middle][is_glass[middle]].var():
        return Corrected(measured_rad - np.median(measured[is_glass]), 0)
    halo_um = float(np.exp(best.x))
    lost = _lost_rad(measured, is_glass, halo_um * zoom / pixel_size_um)
    restored = measured_rad + cv2.resize(lost, measured_rad.shape[::-1])
    return Corrected(restored.astype(np.float32), halo_um)


def _lost_rad(measured: Floats, is_glass: NDArray[np.bool_], halo_px: float) -> Floats:
    """Alternates: the true phase gives the local mean, and the local mean gives the true phase."""
    lost = np.zeros_like(measured)
    # The local mean is smoother still, so it is taken on a grid of about a third of its width.
    shrink = max(int(halo_px / 3), 1)
    small_size = [max(side // shrink, 1) for side in measured.shape[::-1]]
    for _ in range(_ROUNDS):
        lost -= np.median((measured + lost)[is_glass][::7])
        true_rad = np.where(is_glass, 0, measured + lost)
        field = cv2.resize(
            np.dstack([np.cos(true_rad), np.sin(true_rad)]),
            small_size,
            interpolation=cv2.INTER_AREA,
        )
        local = cv2.resize(cv2.GaussianBlur(field, (0, 0), halo_px / shrink), measured.shape[::-1])
        lost = np.arctan2(local[..., 1], local[..., 0]).astype(np.float32)
    return np.asarray(lost - np.median((measured + lost)[is_glass]), np.float32)


def dry_mass_pg(phase_sum_rad_um2: NDArray[np.float64], wavelength_nm: float) -> Floats:
    """For unstained cells in a watery medium, from the phase summed over each one's area."""
    mass_pg = wavelength_nm / 1000 / (2 * np.pi * INCREMENT_UM3_PER_PG) * phase_sum_rad_um2
    return mass_pg.astype(np.float32)
