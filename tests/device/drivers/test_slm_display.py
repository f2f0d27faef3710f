import shutil
import subprocess
from contextlib import closing

import numpy as np
import pytest
from PIL import ImageGrab

from smearscope_device.calibration import PhaseSteps, Ring
from smearscope_device.drivers.slm_display import DisplaySlm
from smearscope_device.protocols import DeviceError


@pytest.fixture(scope="module")
def display():
    pytest.importorskip("tkinter", reason="this Python has no Tk")
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is absent")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x240x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_the_screen_shows_each_step_pixel_for_pixel(display):
    table_rad = 2 * np.pi * np.linspace(0, 1, 256) ** 2
    steps = PhaseSteps(Ring(150, 110, 60, 70), tuple(table_rad), 0.03)
    assert table_rad[steps.greys] == pytest.approx(np.arange(4) * np.pi / 2, abs=0.03)
    patterns = [steps.ring.pattern((320, 240), grey) for grey in steps.greys]
    every_grey = (np.arange(240 * 320).reshape(240, 320) % 256).astype(np.uint8)
    with closing(DisplaySlm((320, 240), (320, 0), display)) as slm:
        for pattern in (*patterns, *patterns, every_grey, *patterns):
            slm.show(pattern)
            screen = np.asarray(ImageGrab.grab(xdisplay=display))
            assert (screen[:, 320:] == pattern[..., None]).all()


def test_an_slm_that_is_off_the_desktop_is_refused(display):
    with pytest.raises(DeviceError, match="outside the desktop of 640 × 240"):
        DisplaySlm((320, 240), (640, 0), display)
