"""Phase from four frames a quarter wave apart.

With Iₙ = |U₀·exp(−i·n·π/2) + U₁|², C = I₀ − I₂ and Q = I₃ − I₁, the phase is
arg(4·|U₀|² + C + iQ), less the background's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

from smearscope.errors import InputError
from smearscope.images import checked_pixels, sparse_sample
from smearscope_device.protocols import PHASE_STEPS, Pixels

# Colour frames are summed to one grey with these weights (ITU-R BT.601), in linear light.
GREY_WEIGHTS = (0.299, 0.587, 0.114)

_SAMPLE_PIXELS = 20_000
_POOLS = 16
_MODE_BINS = 256
_MODE_REACH_RAD = 0.15


class PhaseReference(NamedTuple):
    """What the whole field shares: 4·|U₀|², and the turn that brings the background to zero."""

    offset: float
    cos: float
    sin: float


def checked_frames(frames: Sequence[NDArray[np.generic]]) -> list[Pixels]:
    if len(frames) != PHASE_STEPS:
        raise InputError(f"a frame set has {PHASE_STEPS} frames, not {len(frames)}")
    checked = [checked_pixels(frame) for frame in frames]
    if len({(frame.shape, frame.dtype) for frame in checked}) > 1:
        forms = ", ".join(f"{frame.shape} {frame.dtype}" for frame in checked)
        raise InputError(f"the frames of a set must match in size and depth, not {forms}")
    return checked


def channel_weights(frame: Pixels) -> tuple[float, float, float]:
    return GREY_WEIGHTS if frame.ndim == 3 else (1.0, 0.0, 0.0)


def recover_phase(frames: Sequence[NDArray[np.generic]]) -> NDArray[np.float32]:
    """Radians from −π to π, with the background at zero. Frames must be linear in light."""
    checked = checked_frames(frames)
    reference = solve_reference(checked)
    height_px, width_px = checked[0].shape[:2]
    rows = tuple(frame.reshape(height_px, -1) for frame in checked)
    phase_rad = np.empty((height_px, width_px), np.float32)
    # A band at a time stays in the cache between the two steps.
    band = max(32_768 // width_px, 1)
    real, imaginary = np.empty((2, band, width_px), np.float32)
    weights = np.array(channel_weights(checked[0]), np.float32)
    for top in range(0, height_px, band):
        out = phase_rad[top : top + band]
        _turned_field(
            rows, top, weights, np.array(reference, np.float32), real[: len(out)], imaginary
        )
        np.arctan2(imaginary[: len(out)], real[: len(out)], out=out)
    return phase_rad


def solve_reference(frames: Sequence[Pixels]) -> PhaseReference:
    """The relations used hold at every pixel, so a sparse sample is enough."""
    i0, i1, i2, i3 = (
        np.atleast_3d(sparse_sample(frame, _SAMPLE_PIXELS))
        .transpose(2, 0, 1)
        .astype(np.float32, order="C")
        for frame in frames
    )
    c, q, s, imbalance = i0 - i2, i3 - i1, (i0 + i1 + i2 + i3) / 4, i0 - i1 + i2 - i3
    weights = channel_weights(frames[0])[: len(s)]
    # Each colour is absorbed in its own way, so each has its own U₀.
    offset = sum(
        4 * weight * _unscattered_intensity(s[k].ravel(), c[k].ravel(), q[k].ravel(), imbalance[k])
        for k, weight in enumerate(weights)
    )
    grey_c, grey_q = (
        np.einsum("k,kyx->yx", np.array(weights, np.float32), part) for part in (c, q)
    )
    background_rad = _mode_rad(np.arctan2(grey_q, grey_c + np.float32(offset)).ravel())
    return PhaseReference(offset, np.cos(background_rad), np.sin(background_rad))


def _unscattered_intensity(
    s: NDArray[np.float32],
    c: NDArray[np.float32],
    q: NDArray[np.float32],
    imbalance: NDArray[np.float32],
) -> float:
    """|U₀|² is uniform and S = |U₀|² + L²/(16·|U₀|²), which leaves two roots.

    The true one makes S − L²/(16·|U₀|²) flattest. Taking the larger, as is usual, fails in a
    smear: there the scattered beam can be the stronger.
    """
    l2 = c**2 + q**2
    mean_s = float(s.mean(dtype=np.float64))
    # The imbalance is pure noise, of the same power as the noise that inflates L².
    mean_l2 = float(l2.mean(dtype=np.float64) - (imbalance**2).mean(dtype=np.float64))
    gap = np.sqrt(np.clip(mean_s**2 - mean_l2 / 4, 0, mean_s**2))
    roots = [root for root in ((mean_s + gap) / 2, (mean_s - gap) / 2) if root > 1e-6 * mean_s]
    # Pixels are pooled by the scattered light's direction, or noise would choose the root.
    pool = ((np.arctan2(q, c) + np.float32(np.pi)) * np.float32(_POOLS / 2 / np.pi)).astype(np.intp)
    sizes, pooled_s, pooled_l2 = (np.bincount(pool, values) for values in (None, s, l2))

    def unevenness(root: float) -> float:
        implied = pooled_s - pooled_l2 / (16 * root)
        return float(((implied - sizes * implied.sum() / len(s)) ** 2 / np.maximum(sizes, 1)).sum())

    return min(roots, key=unevenness, default=0.0)


def _mode_rad(phase_rad: NDArray[np.float32]) -> float:
    """The centre of the densest narrow band of phases, on the circle."""
    bin_rad = 2 * np.pi / _MODE_BINS
    bins = np.round(phase_rad / bin_rad).astype(np.intp) % _MODE_BINS
    counts = np.tile(np.bincount(bins, minlength=_MODE_BINS), 3).astype(np.float32)
    density = cv2.GaussianBlur(counts[None], (0, 0), _MODE_REACH_RAD / 2 / bin_rad)[0]
    mode_rad = float(density[_MODE_BINS : 2 * _MODE_BINS].argmax() * bin_rad)
    away_rad = (phase_rad - mode_rad + np.pi) % (2 * np.pi) - np.pi
    return mode_rad + float(np.median(away_rad[np.abs(away_rad) < 1.5 * _MODE_REACH_RAD]))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _turned_field(
    frames: tuple[Pixels, ...],
    top: int,
    weights: NDArray[np.float32],
    reference: NDArray[np.float32],
    real: NDArray[np.float32],
    imaginary: NDArray[np.float32],
) -> None:
    offset, cos, sin = reference[0], reference[1], reference[2]
    width_px = real.shape[1]
    c = np.empty(frames[0].shape[1], np.float32)
    q = np.empty_like(c)
    for row in range(len(real)):
        i0, i1 = frames[0][top + row], frames[1][top + row]
        i2, i3 = frames[2][top + row], frames[3][top + row]
        for k in range(len(c)):
            c[k] = np.float32(i0[k]) - np.float32(i2[k])
            q[k] = np.float32(i3[k]) - np.float32(i1[k])
        x, y = real[row], imaginary[row]
        if len(c) == width_px:
            for k in range(width_px):
                x[k], y[k] = c[k], q[k]
        else:
            red, green, blue = weights[0], weights[1], weights[2]
            for k in range(width_px):
                x[k] = red * c[3 * k] + green * c[3 * k + 1] + blue * c[3 * k + 2]
                y[k] = red * q[3 * k] + green * q[3 * k + 1] + blue * q[3 * k + 2]
        for k in range(width_px):
            shifted = x[k] + offset
            x[k], y[k] = shifted * cos + y[k] * sin, y[k] * cos - shifted * sin
