import shutil
import time
from contextlib import closing

import pytest

from smearscope_device.drivers.gstreamer import GstreamerCamera, jetson_source
from smearscope_device.frames import FrameSource
from smearscope_device.protocols import DeviceError

pytestmark = pytest.mark.skipif(not shutil.which("gst-launch-1.0"), reason="GStreamer is absent")


def camera_on(source):
    return closing(GstreamerCamera(source, (66, 48), latency_ms=40))


def test_the_exposure_reaches_the_source_and_colours_keep_their_order():
    # The test source has no exposure, so the nanoseconds go in as an ARGB colour.
    source = "videotestsrc is-live=true pattern=solid-color foreground-color={exposure_ns}"
    with camera_on(source) as camera:
        for argb, rgb in ((0xFF102030, [16, 32, 48]), (0xFF804020, [128, 64, 32])):
            camera.lock_exposure(argb / 1e6)
            pixels = camera.capture(5).pixels
            assert pixels.shape == (48, 66, 3)
            assert pixels[-1, -1].tolist() == pytest.approx(rgb, abs=2)


def test_buffered_frames_are_passed_over():
    with camera_on("videotestsrc is-live=true pattern=snow") as camera:
        frames = FrameSource(camera, time)
        frames.lock_exposure(10)
        first = camera.capture(5).sequence
        time.sleep(0.2)
        frames.fresh()
        assert camera.capture(5).sequence > first + 3


def test_a_pipeline_that_ends_is_a_fault():
    with camera_on("videotestsrc num-buffers=2") as camera:
        camera.lock_exposure(10)
        with pytest.raises(DeviceError, match="pipeline stopped"):
            for _ in range(3):
                camera.capture(5)


def test_off_a_jetson_the_missing_element_is_named():
    if shutil.which("nvargus-daemon"):
        pytest.skip("this is a Jetson")
    refusal = pytest.raises(DeviceError, match='no element "nvarguscamerasrc"')
    with camera_on(jetson_source(0, (66, 48), 30)) as camera, refusal:
        camera.lock_exposure(10)
