"""The forward model of a cSLIM: a complex field in, camera frames out."""

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope_device.protocols import PHASE_STEPS, Pixels

type ComplexField = NDArray[np.complex64]

# Shifted frames of a thick sample are several times brighter than bare glass.
_FULL_SCALE_INTENSITY = 5.0


def complex_field(
    transmittance: NDArray[np.floating], phase_rad: NDArray[np.floating]
) -> ComplexField:
    """`transmittance` is mono or colour; every colour has the same phase."""
    turn = np.cos(phase_rad) + 1j * np.sin(phase_rad)
    amplitude = np.sqrt(transmittance)
    return np.asarray(amplitude * (turn[..., None] if amplitude.ndim == 3 else turn), np.complex64)


def unscattered_light(field: ComplexField, halo_px: float | None = None) -> ComplexField:
    """Ideally the field's mean. Real optics give a local mean, over `halo_px`: hence the halo."""
    if halo_px is None:
        return np.asarray(field.mean(axis=0).mean(axis=0))
    real, imaginary = (
        np.asarray(cv2.GaussianBlur(np.ascontiguousarray(part), (0, 0), halo_px), np.float32)
        for part in (field.real, field.imag)
    )
    return np.asarray(real + 1j * imaginary, np.complex64)


def haloed_phase_rad(phase_rad: NDArray[np.float32], halo_px: float) -> NDArray[np.float32]:
    """What a SLIM measures: each point's phase against that of its surroundings."""
    field = complex_field(np.ones_like(phase_rad), phase_rad)
    return np.asarray(phase_rad - np.angle(unscattered_light(field, halo_px)), np.float32)


def interfere(
    field: ComplexField, delay_rad: float, halo_px: float | None = None
) -> NDArray[np.float32]:
    """The intensity with the unscattered light delayed."""
    unscattered = unscattered_light(field, halo_px)
    shifted = field + (unscattered * (np.exp(-1j * delay_rad) - 1)).astype(np.complex64)
    return np.asarray(shifted.real**2 + shifted.imag**2)


def detect(
    intensity: NDArray[np.float32],
    rng: np.random.Generator,
    glass_photons: float,
    bits: int,
    full_scale_intensity: float = _FULL_SCALE_INTENSITY,
) -> Pixels:
    """A linear sensor. At these photon counts shot noise is Gaussian."""
    noise = rng.standard_normal(intensity.shape, np.float32) * np.sqrt(intensity / glass_photons)
    full_scale = 2**bits - 1
    levels = np.clip((intensity + noise) * (full_scale / full_scale_intensity) + 0.5, 0, full_scale)
    return np.asarray(levels, np.uint8 if bits <= 8 else np.uint16)


def simulate_frames(
    field: ComplexField,
    rng: np.random.Generator,
    glass_photons: float = 5000,
    bits: int = 16,
    halo_px: float | None = None,
) -> list[Pixels]:
    """An ideal set, exposed so that its brightest pixel is not clipped."""
    intensities = [interfere(field, step * np.pi / 2, halo_px) for step in range(PHASE_STEPS)]
    full_scale = 1.05 * float(max(intensity.max() for intensity in intensities))
    return [detect(each, rng, glass_photons, bits, full_scale) for each in intensities]
