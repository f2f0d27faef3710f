import itertools
from dataclasses import replace

import numpy as np
import pytest

from smearscope_device.acquisition import acquire_frame_set
from smearscope_device.protocols import DeviceError
from smearscope_device.simulator.microscope import simulated_microscope
from smearscope_device.simulator.optics import simulate_frames
from tests.support.smears import drawn


def lit_microscope(faults=(), **look):
    microscope = simulated_microscope(drawn(128, 128, (), **look), faults=iter(faults))
    microscope.light.switch(True)
    return microscope


def assert_true_set(microscope, tagged):
    truth = simulate_frames(microscope.stage.in_view, np.random.default_rng(0), 1e12)
    assert [each.slm_step for each in tagged] == [0, 1, 2, 3]
    frames = np.array([each.frame.pixels for each in tagged])
    assert np.abs(frames / frames.mean() - truth / np.mean(truth)).mean(axis=(1, 2, 3)).max() < 0.02


@pytest.mark.parametrize("red_cover", [0, 0.4])
def test_a_sound_camera_needs_one_attempt(red_cover):
    microscope, seen = lit_microscope(red_cover=red_cover), []
    assert_true_set(microscope, acquire_frame_set(microscope, seen.append))
    assert not seen


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("fault", ["dropped", "repeated", "late", "stale"])
def test_a_faulty_set_is_taken_again(fault, place):
    microscope, seen = lit_microscope([""] * (4 + place) + [fault]), []
    acquire_frame_set(microscope)
    assert_true_set(microscope, acquire_frame_set(microscope, seen.append))
    assert len(seen) == 1


def test_frames_taken_before_the_slm_settles_are_refused():
    microscope = lit_microscope()

    class HastySlm:
        settle_s = 0.0
        show = microscope.slm.show

    microscope.slm.settle_s = 0.3
    with pytest.raises(DeviceError, match="out of step"):
        acquire_frame_set(replace(microscope, slm=HastySlm()))


def test_a_dead_camera_ends_with_the_cause():
    with pytest.raises(DeviceError, match="dropped"):
        acquire_frame_set(lit_microscope(itertools.repeat("dropped")))
