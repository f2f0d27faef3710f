"""Drains a free-running camera as fast as it delivers, so that no frame waits unseen."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable

from smearscope_device.protocols import DeviceError, Frame, Pixels

_KEPT_FRAMES = 8
_STOP_S = 5.0


class FrameStream:
    """`read` blocks for the next frame. Its exposure began at most `age_s` before it arrives."""

    def __init__(self, read: Callable[[], Pixels], age_s: float, first_sequence: int = 0) -> None:
        self.age_s, self.next_sequence = age_s, first_sequence
        self._frames: deque[Frame] = deque(maxlen=_KEPT_FRAMES)
        self._arrived = threading.Condition()
        self._failure: Exception | None = None
        self._is_wanted = True
        self._thread = threading.Thread(target=self._drain, args=(read,), daemon=True)
        self._thread.start()

    def next_frame(self, timeout_s: float) -> Frame | None:
        with self._arrived:
            self._arrived.wait_for(lambda: self._frames or self._failure, timeout_s)
            if self._frames:
                return self._frames.popleft()
            if self._failure:
                raise DeviceError(str(self._failure)) from self._failure
        return None

    def flush(self) -> None:
        with self._arrived:
            self._frames.clear()

    def stop(self) -> None:
        self._is_wanted = False
        self._thread.join(_STOP_S)

    def _drain(self, read: Callable[[], Pixels]) -> None:
        try:
            for sequence in itertools.count(self.next_sequence):
                if not self._is_wanted:
                    return
                pixels = read()
                with self._arrived:
                    self._frames.append(Frame(pixels, sequence, time.monotonic() - self.age_s))
                    self.next_sequence = sequence + 1
                    self._arrived.notify_all()
        except Exception as error:  # Whoever waits for a frame must hear of it.
            with self._arrived:
                self._failure = error
                self._arrived.notify_all()
