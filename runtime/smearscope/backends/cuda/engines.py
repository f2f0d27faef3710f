"""Builds TensorRT engines from a bundle's graphs, in half precision, and caches them."""

import hashlib
import logging
import re
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from smearscope.backends.cuda import stack
from smearscope.backends.protocol import MAX_BATCH, MAX_TILE_PX, MIN_TILE_PX
from smearscope.errors import BackendError

_log = logging.getLogger(__name__)
_DIGEST_BYTES = hashlib.sha256().digest_size
# The least, the usual and the greatest size of each free axis, by the input it belongs to.
_FREE_AXES = {
    "tile": (MIN_TILE_PX, 688, MAX_TILE_PX),
    "crops": (1, 4, MAX_BATCH),
    "white": (1, 4, MAX_BATCH),
}
_WORKSPACE_BYTES = 256 * 2**20


@cache
def tensorrt_logger() -> Any:
    """TensorRT keeps the first logger that it is given, so there is one and it stays alive."""
    trt = stack.tensorrt()
    return trt.Logger(trt.Logger.ERROR)


def half_precision(graph: bytes) -> bytes:
    """The graph in FP16, with the same inputs and outputs. Places in it are integers."""
    onnx = stack.onnx()
    from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    # A sum over a whole crop can pass the largest half-precision number.
    kept = [*DEFAULT_OP_BLOCK_LIST, "ReduceMean"]
    model = convert_float_to_float16(
        onnx.load_from_string(graph), keep_io_types=True, op_block_list=kept
    )
    # The converter appends its casts, and TensorRT reads nodes in order.
    OnnxModel.graph_topological_sort(model.graph, is_deterministic=True)
    return bytes(model.SerializeToString())


def build_engine(graph: bytes, for_this_gpu: bool = True) -> bytes:
    """A strongly typed build, which TensorRT 10, 11 and RTX all take. RTX needs no GPU."""
    trt = stack.tensorrt()
    builder = trt.Builder(tensorrt_logger())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, tensorrt_logger())
    if not parser.parse(half_precision(graph)):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"TensorRT cannot read the graph: {errors}")

    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        shapes = (
            [free if size < 0 else size for size in tensor.shape]
            for free in _FREE_AXES[tensor.name]
        )
        profile.set_shape(tensor.name, *shapes)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if for_this_gpu and hasattr(trt, "ComputeCapability"):
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    if (engine := builder.build_serialized_network(network, config)) is None:
        raise BackendError("TensorRT could not build an engine: its log above has the cause")
    return bytes(engine)


def engine_path(graph: bytes, gpu_name: str) -> Path:
    """An engine holds for one graph, one set of shapes, one GPU model and one TensorRT."""
    trt = stack.tensorrt()
    digest = hashlib.sha256(graph + repr(_FREE_AXES).encode()).hexdigest()[:16]
    name = re.sub(r"[^\w.]+", "-", f"{digest} {gpu_name} {trt.__name__} {trt.__version__}")
    return platformdirs.user_cache_path("smearscope") / "engines" / f"{name}.engine"


def load_engine(runtime: Any, graph: bytes, gpu_name: str) -> Any:
    """From the cache, unless it is missing, damaged or refused: then it is built again."""
    path = engine_path(graph, gpu_name)
    stored = path.read_bytes() if path.exists() else b""
    checksum, plan = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    intact = checksum == hashlib.sha256(plan).digest()
    if intact and (engine := runtime.deserialize_cuda_engine(plan)) is not None:
        return engine

    _log.warning("Building a TensorRT engine for %s; this can take minutes.", gpu_name)
    plan = build_engine(graph)
    if (engine := runtime.deserialize_cuda_engine(plan)) is None:
        raise BackendError(f"TensorRT cannot run its own engine on {gpu_name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as part:
        part.write(hashlib.sha256(plan).digest() + plan)
    Path(part.name).replace(path)
    return engine
