"""ONNX Runtime and Numba."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from smearscope.backends import cpu_kernels
from smearscope.backends.protocol import Floats, Peaks, Window
from smearscope.bundle import CLASSIFIER, FINDER, Bundle
from smearscope.optics.phase import recover_phase
from smearscope_device.protocols import Pixels


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    if hasattr(os, "sched_getaffinity"):
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Idle threads that spin would take the cores from the other network and from Numba.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class CpuBackend:
    name = "cpu"

    def __init__(self, bundle: Bundle) -> None:
        self.device = platform.machine()
        self._finder = open_session(bundle.files[FINDER])
        self._classifier = open_session(bundle.files[CLASSIFIER])
        self._crop_px = bundle.manifest.classifier.crop_px
        self._phase_rad: Floats | None = None

    @contextmanager
    def loaded(self, view: NDArray[np.uint8]) -> Iterator[None]:
        self._view = view
        try:
            yield
        finally:
            del self._view
            self._phase_rad = None

    def load_phase(self, frames: Sequence[Pixels]) -> None:
        self._phase_rad = recover_phase(frames)

    def phase_rad(self) -> Floats:
        assert self._phase_rad is not None
        return self._phase_rad

    def resample(self, window: Window) -> NDArray[np.uint8]:
        return cpu_kernels.resample(self._view, window)

    def find(self, window: Window) -> Peaks:
        return Peaks(*self._finder.run(None, {"tile": self.resample(window)[None]}))

    def embed(self, corners_px: Floats, step_px: float, white: Floats) -> Floats:
        side = self._crop_px
        crops = np.stack([self.resample(Window(x, y, step_px, side, side)) for x, y in corners_px])
        embeddings: Floats = self._classifier.run(None, {"crops": crops, "white": white})[0]
        return embeddings

    def measure(self, outlines_px: Floats) -> Floats:
        return cpu_kernels.measure(self._view, self._phase_rad, outlines_px)
