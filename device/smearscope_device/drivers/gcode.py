"""A stage, focus drive and lamp on a Grbl 1.1 or Marlin board, over a serial port."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import serial

from smearscope_device.protocols import DeviceError, Point


@dataclass(frozen=True)
class _Dialect:
    move: str
    wait: str
    ask_position: bytes
    position: re.Pattern[str]
    resolution_um: float
    halt: bytes


_NUMBER = r"(-?\d+\.\d+)"
_DIALECTS = {
    # G53 is machine coordinates, which no stored work offset can shift. A dwell is answered only
    # when the moves before it are over. Ctrl-X halts the motors and switches the outputs off.
    "grbl": _Dialect(
        "G53 G1", "G4 P0.01", b"?", re.compile(rf"MPos:{_NUMBER},{_NUMBER},{_NUMBER}"), 1, b"\x18"
    ),
    "marlin": _Dialect(
        "G1", "M400", b"M114\n", re.compile(rf"X:{_NUMBER} Y:{_NUMBER} Z:{_NUMBER}"), 10, b"M410\n"
    ),
}
_HOMING_S = 120.0


@dataclass(frozen=True)
class GcodeSettings:
    """`home` is sent first, because opening the port resets the board and loses its position."""

    port: str
    firmware: Literal["grbl", "marlin"]
    home: Sequence[str]
    baud: int
    feed_mm_min: float
    settle_ms: float
    boot_s: float
    timeout_s: float
    lamp_on: str
    lamp_off: str


class GcodeBoard:
    def __init__(self, settings: GcodeSettings) -> None:
        self._settings, self._dialect = settings, _DIALECTS[settings.firmware]
        self._is_halted = False
        self._at_um = [0.0, 0.0, 0.0]
        try:
            self._port = serial.Serial(
                settings.port, settings.baud, timeout=0.05, write_timeout=2, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise DeviceError(f"cannot open the stage's port {settings.port}: {error}") from error
        try:
            time.sleep(settings.boot_s)
            self._port.reset_input_buffer()
            # Grbl refuses G-code until it is homed.
            for command in settings.home:
                self._send(command, _HOMING_S)
            for command in ("G21", "G90"):
                self._send(command, settings.timeout_s)
            self._at_um = self._position_um()
        except BaseException:
            self.close()
            raise

    def move_xy(self, x_um: float, y_um: float) -> Point:
        reached_um = self._move({0: x_um, 1: y_um})
        return reached_um[0], reached_um[1]

    def move_z(self, z_um: float) -> float:
        return self._move({2: z_um})[2]

    def switch(self, on: bool) -> None:
        self._send(self._settings.lamp_on if on else self._settings.lamp_off, 2)

    def close(self) -> None:
        self._port.close()

    def _move(self, wanted_um: dict[int, float]) -> list[float]:
        if self._is_halted:
            raise DeviceError("the stage was halted and has lost its position: start again")
        settings = self._settings
        words = " ".join(f"{'XYZ'[axis]}{um / 1000:.4f}" for axis, um in wanted_um.items())
        way_mm = sum(abs(um - self._at_um[axis]) for axis, um in wanted_um.items()) / 1000
        self._send(f"{self._dialect.move} {words} F{settings.feed_mm_min:g}", settings.timeout_s)
        self._send(self._dialect.wait, settings.timeout_s + 60 * way_mm / settings.feed_mm_min)
        time.sleep(settings.settle_ms / 1000)
        self._at_um = self._position_um()
        for axis, um in wanted_um.items():
            # The report is rounded more coarsely than the motors step.
            if abs(self._at_um[axis] - um) <= self._dialect.resolution_um:
                self._at_um[axis] = um
        return self._at_um

    def _position_um(self) -> list[float]:
        is_grbl = self._settings.firmware == "grbl"
        lines = self._exchange(self._dialect.ask_position, "<" if is_grbl else "ok", 2)
        if not (found := self._dialect.position.search(" ".join(lines))):
            advice = ": set $10=1, so that it reports the machine position" * is_grbl
            raise DeviceError(f"the stage gave no position in {lines}{advice}")
        return [1000 * float(mm) for mm in found.groups()]

    def _send(self, command: str, timeout_s: float) -> None:
        self._exchange(f"{command}\n".encode(), "ok", timeout_s)

    def _exchange(self, request: bytes, last_starts: str, timeout_s: float) -> list[str]:
        """The lines of the reply. Whatever goes wrong halts the motors."""
        lines, pending, asked = [], b"", request.decode().strip()
        deadline_s = time.monotonic() + timeout_s
        try:
            self._port.write(request)
            while time.monotonic() < deadline_s:
                if not (pending := pending + self._port.readline()).endswith(b"\n"):
                    continue
                lines.append(line := pending.decode(errors="replace").strip())
                pending = b""
                if line.startswith(last_starts):
                    return lines
                if line.lower().startswith(("error", "alarm", "echo:unknown command")):
                    raise DeviceError(f"the stage answered {asked!r} with {line!r}")
                if line == "start" or line.startswith("Grbl "):
                    raise DeviceError("the stage's board restarted, and has lost its position")
            raise DeviceError(f"the stage stalled: no answer to {asked!r} in {timeout_s:.1f} s")
        except BaseException as error:
            self._halt()
            if isinstance(error, OSError):
                raise DeviceError(f"the stage's port failed: {error}") from error
            raise

    def _halt(self) -> None:
        self._is_halted = True
        with suppress(OSError):
            self._port.write(self._dialect.halt)
            # Its answers to that are no answer to the next command.
            time.sleep(0.1)
            self._port.read(self._port.in_waiting)
