import os
import re
import select
import threading
from contextlib import closing, contextmanager

import pytest

from smearscope.scanning.config import GcodeConfig
from smearscope_device.motion import Focus, Stage
from smearscope_device.protocols import DeviceError

pytest.importorskip("serial", reason="the extra `gcode` is not installed")
from smearscope_device.drivers.gcode import GcodeBoard, GcodeSettings

HOME = {"grbl": "$H", "marlin": "G28 X Y"}


class Firmware:
    """Answers as Grbl 1.1 or Marlin does. A move is only queued until it is waited for."""

    def __init__(self, kind):
        self.kind, self.heard, self.trouble = kind, [], None
        self.at_mm, self.queued_mm = dict.fromkeys("XYZ", 0.0), {}

    def answer(self, line):
        self.heard.append(line)
        x, y, z = self.at_mm.values()
        if line == "?":
            return f"<Idle|MPos:{x:.3f},{y:.3f},{z:.3f}|FS:0,0|WCO:1.000,1.000,1.000>\r\n"
        if line == "\x18":
            return "\r\nGrbl 1.1h ['$' for help]\r\n"
        if self.kind == "grbl" and "$H" not in self.heard:
            return "error:9\r\n"
        if line == "M114":
            return f"X:{x:.2f} Y:{y:.2f} Z:{z:.2f} E:0.00 Count X:0 Y:0 Z:0\nok\n"
        if line.startswith({"grbl": "G53 G1", "marlin": "G1"}[self.kind]):
            self.queued_mm |= {axis: float(mm) for axis, mm in re.findall(r"([XYZ])(\S+)", line)}
        if line.startswith({"grbl": "G4", "marlin": "M400"}[self.kind]):
            if self.trouble is not None:
                return self.trouble
            self.at_mm |= self.queued_mm
            return "echo:busy: processing\nok\n" if self.kind == "marlin" else "ok\r\n"
        return "ok\r\n"


@contextmanager
def board_on_a_terminal(kind):
    firmware, (ours, theirs), is_over = Firmware(kind), os.openpty(), threading.Event()

    def serve():
        line = ""
        while not is_over.is_set():
            for key in os.read(ours, 99).decode() if select.select([ours], [], [], 0.02)[0] else "":
                if key in "?\x18\n":
                    os.write(ours, firmware.answer(line if key == "\n" else key).encode())
                line = "" if key in "?\x18\n" else line + key

    (thread := threading.Thread(target=serve)).start()
    table = GcodeConfig(
        port=os.ttyname(theirs), firmware=kind, home=[HOME[kind]], boot_s=0, timeout_s=1
    )
    try:
        with closing(GcodeBoard(GcodeSettings(**table.model_dump()))) as board:
            yield board, firmware
    finally:
        is_over.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("kind", HOME)
def test_it_homes_moves_in_millimetres_and_switches_the_lamp(kind):
    with board_on_a_terminal(kind) as (board, firmware):
        assert Stage(board, ((-9e3, 0), (0, 9e3))).move_to(-1234.5, 67) == (-1234.5, 67)
        Focus(board, (0, 50), 0).move_to(12.3)
        board.switch(False)
    assert firmware.at_mm == {"X": -1.2345, "Y": 0.067, "Z": 0.0123}
    assert firmware.heard[:3] == [HOME[kind], "G21", "G90"] and firmware.heard[-1] == "M9"


@pytest.mark.parametrize(
    ("kind", "trouble", "cause", "halt"),
    [
        ("grbl", "", "stalled", "\x18"),
        ("grbl", "ALARM:1\r\n", "ALARM:1", "\x18"),
        ("marlin", "start\n", "restarted", "M410"),
    ],
)
def test_trouble_halts_the_motors_for_good(kind, trouble, cause, halt):
    with board_on_a_terminal(kind) as (board, firmware):
        firmware.trouble = trouble
        with pytest.raises(DeviceError, match=cause):
            board.move_xy(100, 100)
        with pytest.raises(DeviceError, match="lost its position"):
            board.move_z(1)
        board.switch(False)
    assert firmware.heard[-2:] == [halt, "M9"]
