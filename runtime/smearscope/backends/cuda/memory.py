"""Device memory with a pinned twin, so that copies run on the stream."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from smearscope.backends.cuda import stack


class Buffer:
    """Grows to the largest size asked of it, so the steady state allocates nothing."""

    def __init__(self, stream: Any) -> None:
        self._cuda = stack.driver()
        self._stream = stream
        self._capacity = 0
        self._device: Any = None
        self._pinned: NDArray[np.uint8] = np.empty(0, np.uint8)

    @property
    def address(self) -> np.uintp:
        return np.uintp(int(self._device))

    def reserve(self, size_bytes: int) -> np.uintp:
        if size_bytes > self._capacity:
            # Work on the stream may still use the old memory.
            self._stream.synchronize()
            self._device = self._cuda.mem_alloc(size_bytes)
            self._capacity = size_bytes
        return self.address

    def upload(self, parts: Sequence[NDArray[Any]]) -> np.uintp:
        """Stacks arrays of one shape. The stream must be waited on before the next upload."""
        staged = self._staging((len(parts), *parts[0].shape), parts[0].dtype)
        np.stack(parts, out=staged)
        self.reserve(staged.nbytes)
        self._cuda.memcpy_htod_async(int(self.address), staged, self._stream)
        return self.address

    def download(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """The array is filled once the stream has been waited on, and is reused after that."""
        staged = self._staging(shape, dtype)
        self._cuda.memcpy_dtoh_async(staged, int(self.address), self._stream)
        return staged

    def _staging(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        if size_bytes > len(self._pinned):
            self._stream.synchronize()
            self._pinned = self._cuda.pagelocked_empty(size_bytes, np.uint8)
        return self._pinned[:size_bytes].view(dtype).reshape(shape)
