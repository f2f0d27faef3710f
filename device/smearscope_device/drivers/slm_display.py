"""An SLM that the computer sees as a second display."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from smearscope_device.protocols import PHASE_STEPS, DeviceError


class DisplaySlm:
    """Covers `size_px` of the desktop from `corner_px` with a bare window, pixel for pixel.

    Tk must own its thread, so the window is a process of its own.
    """

    def __init__(self, size_px: tuple[int, int], corner_px: tuple[int, int], display: str) -> None:
        self.size_px = size_px
        self._held: dict[int, NDArray[np.uint8]] = {}
        self._sent = 0
        self._window = subprocess.Popen(
            [
                *(sys.executable, "-m", "smearscope_device.drivers.slm_window"),
                *(display, *map(str, (*size_px, *corner_px))),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        try:
            self.show(np.zeros(size_px[::-1], np.uint8))
        except DeviceError:
            self.close()
            raise

    def show(self, greys: NDArray[np.uint8]) -> None:
        """The window keeps the last few patterns, so that a scan sends each of its own once."""
        slot = next((slot for slot, held in self._held.items() if held is greys), None)
        data = b""
        if slot is None:
            slot, data = self._sent % PHASE_STEPS, greys.tobytes()
            self._held[slot], self._sent = greys, self._sent + 1
        assert self._window.stdin and self._window.stdout
        # If the window has gone, its last words say why.
        with suppress(BrokenPipeError):
            self._window.stdin.write(b"%d %d\n%b" % (slot, len(data), data))
            self._window.stdin.flush()
        if (answer := self._window.stdout.readline().decode().strip()) != "ok":
            raise DeviceError(f"the SLM's display failed: {answer or 'its window was closed'}")

    def close(self) -> None:
        self._window.terminate()
        self._window.communicate()
