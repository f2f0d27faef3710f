"""TensorRT and PyCUDA, on one stream from the upload to the cell records."""

import importlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from smearscope.backends.cuda import stack
from smearscope.backends.cuda.engines import load_engine, tensorrt_logger
from smearscope.backends.cuda.memory import Buffer
from smearscope.backends.protocol import Floats, Window
from smearscope.bundle import Bundle
from smearscope.errors import BackendError
from smearscope.optics.phase import channel_weights, solve_reference
from smearscope_device.protocols import Pixels

KERNELS = Path(__file__).with_name("kernels.cu")

# As MEASURE_THREADS and LEVELS in kernels.cu.
_THREADS = 128
_TABLE_ENTRIES = 256 * 256
_MEASURE_BLOCKS = 128


class CudaBackend:
    name = "cuda"

    def __init__(self, bundle: Bundle) -> None:
        for check in stack.PARTS.values():
            check()
        self._cuda, self._trt, gpu = stack.driver(), stack.tensorrt(), stack.gpu()
        self.device = str(gpu.name())
        self._crop_px = bundle.manifest.classifier.crop_px
        # TensorRT works in the primary context, so the kernels must too.
        self._context = gpu.retain_primary_context()
        with self._current():
            self._stream = stream = self._cuda.Stream()
            self._buffers: dict[str, Buffer] = defaultdict(lambda: Buffer(stream))
            compiler = importlib.import_module("pycuda.compiler")
            self._kernels = compiler.SourceModule(KERNELS.read_text("utf-8"), no_extern_c=True)
            self._runtime = self._trt.Runtime(tensorrt_logger())
            self._networks = {}
            for graph in bundle.graphs:
                engine = load_engine(self._runtime, bundle.files[graph], self.device)
                if (execution := engine.create_execution_context()) is None:
                    raise BackendError(f"TensorRT cannot start {graph} on {self.device}")
                self._networks[graph] = (engine, execution)
            entries = _MEASURE_BLOCKS * _TABLE_ENTRIES
            tables = self._buffers["tables"].reserve(4 * entries)
            self._cuda.memset_d32_async(int(tables), 0, entries, stream)

    @contextmanager
    def _current(self) -> Iterator[None]:
        """A context belongs to a thread, so each use pushes it onto the thread that calls."""
        self._context.push()
        try:
            yield
            self._stream.synchronize()
        except self._cuda.Error as error:
            raise BackendError(f"CUDA failed on {self.device}: {error}") from error
        finally:
            self._cuda.Context.pop()

    @contextmanager
    def loaded(self, view: NDArray[np.uint8]) -> Iterator[None]:
        with self._current():
            self.load(view)
            self._phase = np.uintp(0)
            yield

    def load(self, view: NDArray[np.uint8]) -> None:
        # The last upload may still be reading the pinned memory.
        self._stream.synchronize()
        self._height_px, self._width_px = view.shape[:2]
        self._view = (self._buffers["view"].upload([view]), self._width_px, self._height_px)

    def put_phase(self, phase_rad: Floats) -> None:
        self._phase = self._buffers["phase"].upload([phase_rad])

    def load_phase(self, frames: Sequence[Pixels]) -> None:
        uploaded = self._buffers["frames"].upload(frames)
        pixels, first = self._height_px * self._width_px, frames[0]
        self._phase = self._buffers["phase"].reserve(4 * pixels)
        settings = map(float, (*channel_weights(first), *solve_reference(frames)))
        channels = first.size // pixels
        self._launch(
            f"phase_{first.dtype}", pixels, uploaded, pixels, channels, *settings, self._phase
        )

    def phase_rad(self) -> Floats:
        return self._fetch("phase", (self._height_px, self._width_px), np.float32)

    def resample(self, window: Window) -> NDArray[np.uint8]:
        return np.asarray(self._fetch("pixels", self._resample_window(window), np.uint8)[0])

    def run_on_tile(self, graph: str, window: Window) -> dict[str, NDArray[Any]]:
        shape = self._resample_window(window)
        return self._infer(graph, {"tile": ("pixels", shape)})

    def run_on_crops(self, graph: str, corners_px: Floats, step_px: float, white: Floats) -> Floats:
        shape = self._resample(corners_px, step_px, self._crop_px, self._crop_px)
        self._buffers["whites"].upload([white])
        inputs = {"crops": ("pixels", shape), "white": ("whites", white.shape)}
        (output,) = self._infer(graph, inputs).values()
        return output

    def measure(self, outlines_px: Floats, channel: int) -> Floats:
        cells, points = outlines_px.shape[:2]
        if not cells:
            return np.zeros((0, 5), np.float32)
        self._launch(
            "measure",
            min(cells, _MEASURE_BLOCKS) * _THREADS,
            *self._view,
            self._phase,
            self._buffers["outlines"].upload([outlines_px.astype(np.float32)]),
            *(cells, points, channel),
            self._buffers["tables"].address,
            self._buffers["measurements"].reserve(4 * 5 * cells),
        )
        return self._fetch("measurements", (cells, 5), np.float32)

    def _resample_window(self, window: Window) -> tuple[int, ...]:
        corner_px = np.array([[window.x_px, window.y_px]], np.float32)
        return self._resample(corner_px, window.step_px, window.width, window.height)

    def _resample(
        self, corners_px: Floats, step_px: float, width: int, height: int
    ) -> tuple[int, ...]:
        """Fills the buffer "pixels", and returns its shape."""
        shape = (len(corners_px), height, width, 3)
        self._launch(
            "resample",
            math.prod(shape[:3]),
            *self._view,
            self._buffers["corners"].upload([corners_px.astype(np.float32)]),
            *(float(step_px), len(corners_px), int(width), int(height)),
            self._buffers["pixels"].reserve(math.prod(shape)),
        )
        return shape

    def _launch(self, kernel: str, threads: int, *arguments: np.uintp | float) -> None:
        """Python's ints go as `int`, its floats as `float`, and addresses as pointers."""
        c_types: dict[type, Any] = {int: np.int32, float: np.float32, np.uintp: np.uintp}
        self._kernels.get_function(kernel)(
            *(c_types[type(argument)](argument) for argument in arguments),
            block=(_THREADS, 1, 1),
            grid=(-(-threads // _THREADS), 1),
            stream=self._stream,
        )

    def _infer(
        self, graph: str, inputs: dict[str, tuple[str, tuple[int, ...]]]
    ) -> dict[str, NDArray[Any]]:
        """`inputs` gives each tensor's buffer and shape."""
        engine, execution = self._networks[graph]
        for name, (buffer, shape) in inputs.items():
            if not execution.set_input_shape(name, shape):
                raise BackendError(f"TensorRT refuses the shape {shape} for {graph}")
            execution.set_tensor_address(name, int(self._buffers[buffer].address))
        outputs = {
            name: (
                tuple(execution.get_tensor_shape(name)),
                np.dtype(self._trt.nptype(engine.get_tensor_dtype(name))),
            )
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
            if name not in inputs
        }
        for name, (shape, dtype) in outputs.items():
            address = self._buffers[name].reserve(math.prod(shape) * dtype.itemsize)
            execution.set_tensor_address(name, int(address))
        if not execution.execute_async_v3(self._stream.handle):
            raise BackendError(f"TensorRT failed to run {graph}")
        staged = {name: self._buffers[name].download(*form) for name, form in outputs.items()}
        self._stream.synchronize()
        return {name: array.copy() for name, array in staged.items()}

    def _fetch(self, buffer: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        staged = self._buffers[buffer].download(shape, dtype)
        self._stream.synchronize()
        return staged.copy()
