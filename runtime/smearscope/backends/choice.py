"""Opens the backend that was asked for, and says why it is that one."""

from typing import Literal, get_args

from smearscope.backends.cpu import CpuBackend
from smearscope.backends.cuda.backend import CudaBackend
from smearscope.backends.protocol import Backend
from smearscope.bundle import Bundle
from smearscope.errors import BackendError, InputError

BackendName = Literal["auto", "cpu", "cuda"]


def open_backend(name: BackendName, bundle: Bundle) -> tuple[Backend, str]:
    if name not in get_args(BackendName):
        raise InputError(f"the backend is one of {', '.join(get_args(BackendName))}, not {name!r}")
    if name == "cpu":
        return CpuBackend(bundle), "it was asked for"
    try:
        return CudaBackend(bundle), "a GPU is ready" if name == "auto" else "it was asked for"
    except BackendError as error:
        if name == "cuda":
            raise
        return CpuBackend(bundle), str(error)
