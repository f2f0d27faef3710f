from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from smearscope.errors import InputError
from smearscope.scanning.calibrating.procedure import calibrate
from smearscope.scanning.calibrating.scale import pixel_size_from_micrometer
from smearscope.scanning.calibrating.store import CalibrationStore
from smearscope.scanning.simulation import SlideChanger
from smearscope_device.acquisition import Acquirer
from smearscope_device.calibration import Ring
from smearscope_device.microscope import Microscope
from smearscope_device.protocols import DeviceError
from smearscope_device.simulator.bench import USUAL_FLAWS, SimulatorSettings
from smearscope_device.simulator.microscope import simulated_microscope
from smearscope_device.simulator.slides import bare_glass, stage_micrometer
from smearscope_device.simulator.truth import is_true_set
from tests.support.smears import drawn

SIZE_UM = 0.31
SETTINGS = SimulatorSettings(field_size_um=(70, 56), has_focus=True)
RIGS = {
    "usual": (USUAL_FLAWS, SETTINGS),
    "backwards, slow and gamma-encoded": (
        replace(
            USUAL_FLAWS,
            lamp=2.1,
            gamma=2.2,
            is_mirrored=False,
            ring=Ring(66.4, 64.7, 20, 25),
            slm_range_rad=-1.8 * np.pi,
            slm_curve=0.8,
            stage_error_um=0.3,
        ),
        replace(SETTINGS, slm_settle_s=0.09, bits=8),
    ),
}


@pytest.fixture(scope="module")
def smear():
    return drawn(900, 800, (), size_um=SIZE_UM)


def operator_of(devices, micrometer_um=None):
    changer = SlideChanger(devices.camera.bench, micrometer_um)
    return SimpleNamespace(present=changer.present, tell=(told := []).append, told=told)


@pytest.fixture(scope="module", params=RIGS)
def calibrated(request, smear):
    flaws, settings = RIGS[request.param]
    devices = simulated_microscope(smear, settings, flaws=flaws).devices
    return devices, calibrate(devices, operator_of(devices), None), flaws, settings


def test_the_light_is_recovered(calibrated):
    devices, found, flaws, settings = calibrated
    full_scale = 2**settings.bits - 1
    assert found.flat.dark.mean() == pytest.approx(
        flaws.dark_share * full_scale, abs=0.2 + full_scale / 2000
    )
    assert found.flat.gamma == pytest.approx(flaws.gamma, rel=0.03)
    brightest = flaws.lamp * max(flaws.colour_cast) * 238 / 255 * found.exposure_ms / 10 / 5
    assert brightest == pytest.approx(0.22, rel=0.12)
    shading = found.flat.glass / devices.camera.bench.shading
    assert np.abs(shading / shading.mean() - 1).max() < 0.04


def test_the_scale_and_the_axes_are_recovered_from_moves(calibrated):
    _, found, flaws, _ = calibrated
    assert found.pixel_size_um == pytest.approx(SIZE_UM, rel=0.02)
    axes = np.diag([-1 if flaws.is_mirrored else 1, 1])
    assert np.array(found.stage_to_image) == pytest.approx(axes, abs=0.03)


def test_the_slm_is_recovered(calibrated):
    _, found, flaws, settings = calibrated
    ring, truth = found.steps.ring, flaws.ring
    assert (ring.x_px, ring.y_px) == pytest.approx((truth.x_px, truth.y_px), abs=0.6)
    assert 0 < truth.inner_px - ring.inner_px < 1.6 and 0 < ring.outer_px - truth.outer_px < 1.6
    turns = np.exp(1j * flaws.delay_rad()[found.steps.greys]) / 1j ** np.arange(4)
    assert np.abs(np.angle(turns)).max() < 0.05
    assert found.steps.settle_s == pytest.approx(settings.slm_settle_s, rel=0.25)


def test_a_stored_calibration_takes_true_sets_and_flat_glass(calibrated, tmp_path):
    devices, found, *_ = calibrated
    store, faults = CalibrationStore(tmp_path, "camera A"), []
    store.save("100×/1.25 oil", found)
    name = store.save("100×/1.25 oil", found).name
    loaded = store.load("100×/1.25 oil")
    assert loaded.name == name and name.startswith("100×/1.25 oil, no. 2, 20")
    assert store.objectives() == ["100×/1.25 oil"]
    with devices.lit():
        acquirer = Acquirer(Microscope(devices, loaded), faults.append)
        assert is_true_set(devices.camera, acquirer.images()) and not faults
        devices.camera.bench.put(bare_glass(SIZE_UM))
        glass = acquirer.preview()
    assert np.abs(glass.mean(axis=0) / glass.mean() - 1).max() < 0.01

    with pytest.raises(InputError, match="'40x' has no calibration"):
        store.load("40x")
    with pytest.raises(InputError, match="another camera"):
        CalibrationStore(tmp_path, "camera B").load("100×/1.25 oil")
    next(tmp_path.glob("*/0002.npz")).write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match="damaged"):
        store.load("100×/1.25 oil")


@pytest.mark.parametrize("turn_rad", [0, 0.3, 1.5])
def test_a_micrometer_gives_the_pixel_size_whichever_way_it_lies(smear, turn_rad):
    ruled = stage_micrometer(smear, 10, turn_rad).rgb[:300, :400].copy()
    ruled[:60] = 238
    assert pixel_size_from_micrometer(ruled, 10) == pytest.approx(SIZE_UM, rel=0.003)


def test_a_smear_is_no_micrometer(smear):
    with pytest.raises(DeviceError, match="ruled lines"):
        pixel_size_from_micrometer(smear.rgb, 10)


def test_by_hand_a_step_that_goes_wrong_is_explained_and_asked_for_again(smear):
    settings = replace(SETTINGS, has_slm=False, has_focus=False, bits=8)
    devices = simulated_microscope(smear, settings, flaws=USUAL_FLAWS).devices
    devices.light.switch(True)
    devices = replace(devices, light=None, stage=None)
    operator, mistakes = operator_of(devices, 10), iter(["glass", "glass", "dark", "smear"])
    present = operator.present
    operator.present = lambda subject: present(next(mistakes, subject))
    assert calibrate(devices, operator, 10).pixel_size_um == pytest.approx(SIZE_UM, rel=0.003)
    assert "block all the light" in operator.told[0] and "not bare" in operator.told[1]
    with pytest.raises(InputError, match="--micrometer"):
        calibrate(devices, operator, None)
