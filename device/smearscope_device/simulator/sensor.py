"""The sensor of `optics.detect`, made quick enough to simulate video in real time."""

import cv2
import numpy as np

from smearscope_device.calibration import Floats
from smearscope_device.protocols import Pixels

_OFFSETS = 1_000_000


class Sensor:
    """Drawing noise is most of a frame's cost, so each takes its own stretch of one long draw."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._noise = np.zeros(0, np.float32)

    def read(self, light: Floats, glass_photons: float, bits: int, full_scale: float) -> Pixels:
        if len(self._noise) < light.size + _OFFSETS:
            self._noise = self._rng.standard_normal(light.size + _OFFSETS, np.float32)
        start = self._rng.integers(_OFFSETS)
        noise = self._noise[start : start + light.size].reshape(light.shape)
        gain, depth = (2**bits - 1) / full_scale, cv2.CV_8U if bits <= 8 else cv2.CV_16U
        shot = cv2.multiply(cv2.sqrt(light), noise)
        levels = cv2.addWeighted(light, gain, shot, gain / glass_photons**0.5, 0, dtype=depth)
        return np.asarray(levels)
