"""ONNX Runtime and Numba."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from smearscope.backends import cpu_kernels
from smearscope.backends.protocol import Floats, Window
from smearscope.bundle import Bundle
from smearscope.optics.phase import recover_phase
from smearscope_device.protocols import Pixels


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    if hasattr(os, "sched_getaffinity"):
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Idle threads that spin would take the cores from the other networks and from Numba.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class CpuBackend:
    name = "cpu"

    def __init__(self, bundle: Bundle) -> None:
        self.device = platform.machine()
        # Opened when first used, so that a mode costs nothing until it is asked for.
        self._session = cache(lambda graph: open_session(bundle.files[graph]))
        self._crop_px = bundle.manifest.classifier.crop_px
        self._phase_rad: Floats | None = None

    @contextmanager
    def loaded(self, view: NDArray[np.uint8]) -> Iterator[None]:
        self.load(view)
        try:
            yield
        finally:
            del self._view
            self._phase_rad = None

    def load(self, view: NDArray[np.uint8]) -> None:
        self._view = view

    def put_phase(self, phase_rad: Floats) -> None:
        self._phase_rad = phase_rad

    def load_phase(self, frames: Sequence[Pixels]) -> None:
        self._phase_rad = recover_phase(frames)

    def phase_rad(self) -> Floats:
        assert self._phase_rad is not None
        return self._phase_rad

    def resample(self, window: Window) -> NDArray[np.uint8]:
        return cpu_kernels.resample(self._view, window)

    def run_on_tile(self, graph: str, window: Window) -> dict[str, NDArray[Any]]:
        session = self._session(graph)
        names = [output.name for output in session.get_outputs()]
        return dict(
            zip(names, session.run(names, {"tile": self.resample(window)[None]}), strict=True)
        )

    def run_on_crops(self, graph: str, corners_px: Floats, step_px: float, white: Floats) -> Floats:
        side = self._crop_px
        crops = np.stack([self.resample(Window(x, y, step_px, side, side)) for x, y in corners_px])
        output: Floats = self._session(graph).run(None, {"crops": crops, "white": white})[0]
        return output

    def measure(self, outlines_px: Floats, channel: int) -> Floats:
        return cpu_kernels.measure(self._view, self._phase_rad, outlines_px, channel)
