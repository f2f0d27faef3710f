"""Phase and fluorescence as 8-bit pictures: what the stains and the channel classifier read.

Cells are dark on a light ground, as in a stained smear. Zero is kept for outside the image.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.images import sparse_sample

GROUND_LEVEL = 200.0

_PHASE_TINT = (0.6, 1.0, 0.75)
_LEAST_PHASE_RAD = 0.1


def phase_picture(phase_rad: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Scaled by the field's own cells, as the mounting medium sets the contrast."""
    ground_rad, cells_rad = np.percentile(sparse_sample(phase_rad, 10_000), [20, 98])
    gain = 130 / max(cells_rad - ground_rad, _LEAST_PHASE_RAD)
    planes = [
        cv2.addWeighted(phase_rad, -k, phase_rad, 0, GROUND_LEVEL + k * ground_rad, dtype=cv2.CV_8U)
        for k in (gain * tint for tint in _PHASE_TINT)
    ]
    return np.asarray(np.maximum(cv2.merge(planes), 1), np.uint8)


def tdr_picture(
    transmission: NDArray[np.generic], dapi: NDArray[np.generic], red: NDArray[np.generic]
) -> NDArray[np.uint8]:
    glass = max(
        float(np.percentile(sparse_sample(transmission, 10_000).astype(np.float32), 95)), 1e-3
    )
    lit = transmission.astype(np.float32) * np.float32(GROUND_LEVEL / glass)
    planes = [_shadow_of(dapi.astype(np.float32)), lit, _shadow_of(red.astype(np.float32))]
    return np.asarray(cv2.merge(planes).clip(1, 255), np.uint8)


def _shadow_of(light: NDArray[np.float32]) -> NDArray[np.float32]:
    # One nucleus may be all that shines, so the top is the brightest patch and no percentile.
    ground = float(np.percentile(sparse_sample(light, 10_000), 10))
    top = float(cv2.blur(light, (7, 7)).max())
    return np.asarray(GROUND_LEVEL - (light - ground) * (160 / max(top - ground, 1e-6)), np.float32)
