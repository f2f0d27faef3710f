import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from smearscope_device.drivers.v4l2 import V4l2Camera
from smearscope_device.protocols import DeviceError

PROGRAM = """
import sys, time
from pathlib import Path
from smearscope_device.drivers.v4l2 import V4l2Camera
from smearscope_device.frames import FrameSource

camera = V4l2Camera(device := Path(sys.argv[1]), (int(sys.argv[2]), 48), "YUYV", 30)
frames = FrameSource(camera, time)
for exposure_ms in (8, 16):
    print(frames.lock_exposure(exposure_ms), *frames.fresh().mean(axis=(0, 1)))
device.unlink()
frames.fresh()
"""


@pytest.fixture(scope="module")
def use_camera(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("the emulated V4L2 device needs Linux and gcc")
    folder, source = tmp_path_factory.mktemp("v4l2"), Path(__file__).with_name("emulated_v4l2.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", folder / "v4l2.so"], check=True)

    def use(width_px=64, **environment):
        (folder / "video0").touch()
        return subprocess.run(
            [sys.executable, "-c", PROGRAM, folder / "video0", str(width_px)],
            env=os.environ | {"LD_PRELOAD": str(folder / "v4l2.so")} | environment,
            capture_output=True,
            text=True,
        )

    return use


def test_frames_follow_the_locked_exposure_until_it_is_unplugged(use_camera):
    done = use_camera()
    assert "was it unplugged" in done.stderr
    short, long = ([float(word) for word in line.split()] for line in done.stdout.splitlines())
    assert (short[0], long[0]) == (8, 16)
    assert long[3] - short[3] == pytest.approx(80 * 255 / 219, abs=2)
    assert short[1] > short[3] + 20, "red comes first"


def test_a_camera_that_cannot_be_locked_is_refused(use_camera):
    assert "will not turn its automatic exposure off" in use_camera(ALWAYS_AUTOMATIC="1").stderr


def test_a_size_that_it_lacks_names_the_nearest(use_camera):
    assert "the nearest is 64 × 48" in use_camera(width_px=100).stderr


def test_a_missing_camera_is_named(tmp_path):
    with pytest.raises(DeviceError, match=r"no camera at .*video9"):
        V4l2Camera(tmp_path / "video9", (64, 48), "MJPG", 100)
