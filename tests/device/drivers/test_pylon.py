import os
import time
from contextlib import closing

import numpy as np
import pytest

from smearscope_device.frames import FrameSource
from smearscope_device.protocols import DeviceError

os.environ["PYLON_CAMEMU"] = "2"
pytest.importorskip("pypylon", reason="the extra `pylon` is not installed")
from smearscope_device.drivers import pylon

EMULATOR = "0815-0000"


@pytest.fixture(autouse=True)
def emulators_only(monkeypatch):
    """Keeps pylon from searching the network for cameras."""
    layer = pylon.pylon.TlFactory.GetInstance().CreateTl("BaslerCamEmu")
    monkeypatch.setattr(pylon.pylon.TlFactory, "GetInstance", lambda: layer)


@pytest.mark.parametrize(
    ("pixel_format", "dtype", "axes"),
    [("Mono8", np.uint8, 2), ("Mono12", np.uint16, 2), ("BayerRG12", np.uint16, 3)],
)
def test_each_trigger_gives_one_new_frame_that_fills_its_type(pixel_format, dtype, axes):
    with closing(pylon.PylonCamera(EMULATOR, "Software", pixel_format)) as camera:
        frames = FrameSource(camera, time)
        assert frames.lock_exposure(12.5) == 12.5
        first, second = frames.take(), frames.take()
    assert (first.dtype, first.ndim) == (dtype, axes)
    assert not np.array_equal(first, second)
    assert first.max() > np.iinfo(dtype).max / 4


def test_a_failed_buffer_is_taken_again():
    with closing(pylon.PylonCamera(EMULATOR, "Software", None)) as camera:
        frames = FrameSource(camera, time, (faults := []).append)
        # The emulator's pattern starts over with the grabbing, and must not seem repeated.
        frames.fresh()
        frames.fresh()
        camera._camera.ForceFailedBufferCount.Value = 1
        camera._camera.ForceFailedBuffer.Execute()
        assert frames.fresh().any()
    assert faults == ["dropped"]


def test_on_an_input_line_nothing_is_exposed_without_a_pulse():
    with closing(pylon.PylonCamera(EMULATOR, "Line1", None)) as camera:
        assert camera.capture(0.2) is None
        assert camera.capture(0.2) is None


@pytest.mark.parametrize("serial", [None, "123"])
def test_the_camera_is_never_guessed(serial):
    with pytest.raises(DeviceError, match=f"camera.serial.*{EMULATOR}"):
        pylon.PylonCamera(serial, "Software", None)
