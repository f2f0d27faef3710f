import itertools
from dataclasses import replace

import pytest

from smearscope_device.acquisition import Acquirer, SetUpChanged
from smearscope_device.protocols import DeviceError
from smearscope_device.simulator.bench import SimulatorSettings
from smearscope_device.simulator.microscope import simulated_microscope
from smearscope_device.simulator.truth import is_true_set
from tests.support.smears import drawn


def lit(faults=(), red_cover=0.4, **settings):
    slide = drawn(256, 128, (), red_cover=red_cover)
    settings = SimulatorSettings(field_size_um=(25, 25), **settings)
    microscope, seen = simulated_microscope(slide, settings, iter(faults)), []
    microscope.devices.light.switch(True)
    return microscope.devices, Acquirer(microscope, seen.append), seen


@pytest.mark.parametrize("is_triggered", [True, False])
@pytest.mark.parametrize("red_cover", [0, 0.4])
def test_a_sound_camera_needs_one_attempt(red_cover, is_triggered):
    devices, acquirer, seen = lit(red_cover=red_cover, is_triggered=is_triggered)
    for x_um in (0, 20, 10):
        devices.stage.move_to(x_um, 0)
        assert is_true_set(devices.camera, acquirer.images())
    assert not seen


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("fault", ["dropped", "repeated", "late", "stale", "dim"])
def test_a_faulty_set_is_taken_again(fault, place):
    devices, acquirer, seen = lit([""] * (4 + place) + [fault])
    acquirer.images()
    devices.stage.move_to(20, 0)
    assert is_true_set(devices.camera, acquirer.images())
    assert len(seen) == 1


def test_a_plain_camera_never_passes_off_the_last_field_as_this_one():
    devices, acquirer, seen = lit(["", "stale"], has_slm=False)
    acquirer.images()
    devices.stage.move_to(20, 0)
    assert is_true_set(devices.camera, acquirer.images())
    assert seen == ["repeated"]


def test_a_slow_slm_is_given_longer():
    devices, acquirer, seen = lit()
    devices.slm.settle_s *= 4
    assert is_true_set(devices.camera, acquirer.images())
    assert set(seen) == {"out_of_step"}


def test_an_slm_that_never_settles_ends_with_the_cause():
    devices, acquirer, _ = lit()
    devices.slm.settle_s = 2
    with pytest.raises(DeviceError, match="SLM is slower"):
        acquirer.images()


@pytest.mark.parametrize("fault", ["dropped", "unplugged"])
def test_a_dead_camera_ends_with_the_cause(fault):
    with pytest.raises(DeviceError, match=fault):
        lit(itertools.repeat(fault))[1].images()


def test_another_resolution_is_refused():
    microscope = simulated_microscope(drawn(128, 128, ()))
    calibration = replace(microscope.calibration, field_size_px=(64, 64))
    with pytest.raises(SetUpChanged, match="128 × 128"):
        Acquirer(replace(microscope, calibration=calibration)).images()
