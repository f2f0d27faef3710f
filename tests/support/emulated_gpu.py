"""Stand-ins for PyCUDA and TensorRT, so that the cuda backend's own code runs without a GPU.

The real kernels run, compiled for the CPU, and the real half-precision graphs run in ONNX
Runtime. Work waits until the stream is synchronised, and needs a context on the calling thread.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
import threading
from functools import cache, partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import onnx
import onnxruntime

_thread = threading.local()


class CudaError(Exception):
    pass


def _contexts():
    return _thread.__dict__.setdefault("contexts", [])


def _need_context():
    if not _contexts():
        raise CudaError("no current context")


def _memory_at(address, size_bytes):
    allocation = Allocation.live.get(address)
    if allocation is None or size_bytes > allocation.size:
        raise CudaError("illegal address")
    return allocation[:size_bytes]


class Allocation:
    live = {}  # noqa: RUF012

    def __init__(self, size_bytes):
        _need_context()
        memory = np.full(size_bytes, 0xA5, np.uint8)
        self.address = memory.ctypes.data
        self.live[self.address] = memory

    def __int__(self):
        return self.address

    def __del__(self):
        del self.live[self.address]


class Stream:
    def __init__(self):
        _need_context()
        self.handle, self._queue = self, []

    def enqueue(self, work):
        _need_context()
        self._queue.append(work)

    def synchronize(self):
        _need_context()
        while self._queue:
            self._queue.pop(0)()


def _bytes_of(array):
    return np.frombuffer(array.data, np.uint8)


def _driver():
    context = SimpleNamespace(push=lambda: _contexts().append(1))
    device = SimpleNamespace(name=lambda: "Emulated GPU", retain_primary_context=lambda: context)
    return {
        "Error": CudaError,
        "init": lambda: None,
        "Device": lambda index: device,
        "Context": SimpleNamespace(pop=lambda: _contexts().pop()),
        "Stream": Stream,
        "mem_alloc": Allocation,
        "pagelocked_empty": lambda shape, dtype: _need_context() or np.zeros(shape, dtype),
        "memcpy_htod_async": lambda to, source, stream: stream.enqueue(
            lambda: np.copyto(_memory_at(to, source.nbytes), _bytes_of(source))
        ),
        "memcpy_dtoh_async": lambda to, source, stream: stream.enqueue(
            lambda: np.copyto(_bytes_of(to), _memory_at(source, to.nbytes))
        ),
        "memset_d32_async": lambda to, value, count, stream: stream.enqueue(
            lambda: _memory_at(to, 4 * count).view(np.uint32).fill(value)
        ),
    }


@cache
def _source_module(source, no_extern_c):
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ void (\w+)", source))
    header = Path(__file__).with_name("emulated_cuda.h")
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-std=c++20", "-O2", "-shared", "-fPIC", "-include", header, "-x", "c++"]
        subprocess.run(
            [*command, "-", "-o", f"{folder}/k.so"], input=(source + exports).encode(), check=True
        )
        library = ctypes.CDLL(f"{folder}/k.so")

    def call(name, *arguments, block, grid, stream):
        values = [np.array(argument) for argument in arguments]
        types = "".join(value.dtype.kind for value in values).encode()

        def run():
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            if status := library[f"launch_{name}"](grid[0], block[0], types, pointers):
                raise CudaError(f"launch of {name} failed with {status}")

        stream.enqueue(run)

    return SimpleNamespace(get_function=lambda name: partial(call, name))


class Engine:
    """An engine and its execution context in one. Its plan is the ONNX graph."""

    def __init__(self, plan):
        self._session = onnxruntime.InferenceSession(plan)
        tensors = [*self._session.get_inputs(), *self._session.get_outputs()]
        self._tensors = {tensor.name: tensor for tensor in tensors}
        self.num_io_tensors = len(tensors)
        self._shapes, self._addresses = {}, {}

    def create_execution_context(self):
        return self

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_dtype(self, name):
        return np.dtype(self._tensors[name].type[7:-1].replace("float", "float32"))

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        return True

    def get_tensor_shape(self, name):
        sizes = {
            axis: size
            for given, shape in self._shapes.items()
            for axis, size in zip(self._tensors[given].shape, shape, strict=True)
        }
        return [
            axis if isinstance(axis, int) else sizes[axis] for axis in self._tensors[name].shape
        ]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def execute_async_v3(self, stream):
        forms = {
            name: (self._addresses[name], self.get_tensor_shape(name), self.get_tensor_dtype(name))
            for name in self._tensors
        }

        def run():
            arrays = {
                name: _memory_at(address, np.prod(shape) * dtype.itemsize)
                .view(dtype)
                .reshape(shape)
                for name, (address, shape, dtype) in forms.items()
            }
            inputs = {name: arrays.pop(name) for name in self._shapes}
            outputs = self._session.run(list(arrays), inputs)
            for array, output in zip(arrays.values(), outputs, strict=True):
                array[...] = output

        stream.enqueue(run)
        return True


def _tensorrt(builds):
    def parser(network, logger):
        def parse(graph):
            onnx.checker.check_model(graph)
            network.graph, network.num_inputs = graph, 0
            return True

        return SimpleNamespace(parse=parse)

    def build(network, config):
        builds.append(network.graph)
        return network.graph

    return {
        "__version__": "0.0",
        "Builder": lambda logger: MagicMock(build_serialized_network=build),
        "OnnxParser": parser,
        "Runtime": lambda logger: SimpleNamespace(deserialize_cuda_engine=Engine),
        "nptype": lambda dtype: dtype,
        **dict.fromkeys(("Logger", "NetworkDefinitionCreationFlag", "MemoryPoolType"), MagicMock()),
    }


def install(monkeypatch, cache_dir):
    """Returns the list to which each graph that is built gets added."""
    from smearscope.backends.cuda import engines, stack

    builds = []
    modules = {
        "pycuda": {},
        "pycuda.driver": _driver(),
        "pycuda.compiler": {"SourceModule": _source_module},
        "tensorrt": _tensorrt(builds),
    }
    for name, members in modules.items():
        module = ModuleType(name)
        vars(module).update(members, __spec__=ModuleSpec(name, None))
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setitem(stack.PARTS, "nvcc", lambda: "emulated")
    for user in (engines, sys.modules["smearscope.backends.cuda.backend"]):
        monkeypatch.setattr(user, "tensorrt_logger", lambda: None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_dir))
    return builds
