from pathlib import Path

import numpy as np
import pytest

from smearscope.scanning.rig import Rig
from smearscope_device.acquisition import Acquirer
from smearscope_device.calibration import Calibration, Ring
from smearscope_device.microscope import Microscope
from smearscope_device.protocols import DeviceError

unicore = pytest.importorskip(
    "pymmcore_plus.experimental.unicore", reason="the extra `micro-manager` is not installed"
)
adapters = pytest.importorskip("mm_test_adapters", reason="the demo adapters are not installed")
from smearscope_device.drivers.micromanager import MicroManager  # noqa: E402

EXAMPLE = Path(__file__).parents[3] / "deploy" / "microscopes" / "micro-manager.toml"


def example_on_demo_devices(folder, transmission="FITC"):
    demo = Path(adapters.device_adapter_path()) / "MMConfig_demo.cfg"
    text = EXAMPLE.read_text().replace("MMConfig.cfg", demo.as_posix())
    (folder / "rig.toml").write_text(text.replace("Brightfield", transmission))
    return Rig(folder / "rig.toml", None).devices()


def test_the_example_file_drives_the_demo_devices(tmp_path):
    with example_on_demo_devices(tmp_path) as devices:
        core, snaps = devices.camera._core, []
        core.events.imageSnapped.connect(
            lambda *_: snaps.append(
                (core.getCurrentConfig("Channel"), core.getExposure(), core.getShutterOpen())
            )
        )
        with devices.lit():
            devices.focus.move_to(12.5)
            assert devices.stage.move_to(300, 150) == pytest.approx((300, 150), abs=0.1)
            images = Acquirer(Microscope(devices, Calibration(0.2, (512, 512), 7))).images()
        assert core.getPosition() == 12.5 and not core.getShutterOpen()
    assert snaps == [("FITC", 7, True), ("DAPI", 50, True), ("Rhodamine", 200, True)]
    assert [image.shape for image in images] == [(512, 512)] * 3


def test_colour_and_twelve_bits_come_as_the_protocol_wants(tmp_path):
    with example_on_demo_devices(tmp_path) as devices:
        core = devices.camera._core
        core.setProperty("Camera", "BitDepth", 12)
        pixels = devices.camera.capture(1).pixels
        assert np.array_equal(pixels >> 4, core.getImage())
        core.setProperty("Camera", "PixelType", "32bitRGB")
        assert devices.camera.capture(1).pixels.shape == (512, 512, 3)
        with pytest.raises(DeviceError, match="Core-SLM"):
            devices.camera.require("SLM")


def test_a_missing_preset_is_named(tmp_path):
    with pytest.raises(DeviceError, match="no preset 'Trans'"):
        example_on_demo_devices(tmp_path, "Trans").__enter__()


def test_the_ring_reaches_an_slm():
    """The demo adapters have no SLM, so this is a Python device in the same core."""

    class PythonSlm(unicore.SLMDevice):
        shown = None

        def shape(self):
            return (60, 80)

        def dtype(self):
            return np.uint8

        def set_image(self, pixels):
            self.loaded = pixels

        def display_image(self):
            self.shown = self.loaded

        def set_exposure(self, interval_ms): ...

        def get_exposure(self):
            return 0

    core, device = unicore.UniMMCore(), PythonSlm()
    core.loadPyDevice("SLM", device)
    core.initializeDevice("SLM")
    core.setSLMDevice("SLM")
    slm = MicroManager(core, {}).require("SLM")
    slm.show(pattern := Ring(40, 30, 10, 14).pattern(slm.size_px, 99))
    assert np.array_equal(device.shown, pattern) and pattern.shape == (60, 80)
