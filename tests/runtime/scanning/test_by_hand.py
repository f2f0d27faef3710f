from dataclasses import replace

import cv2
import numpy as np
import pytest

from smearscope_device.protocols import DeviceError
from smearscope_device.simulator.hand import Stop, hand_driven_microscope
from smearscope_device.simulator.slides import bare_glass, wedge_smear
from smearscope_device.simulator.smear import slide_from_image
from smearscope_device.simulator.truth import shown
from tests.support.devices import scanned
from tests.support.smears import WHITE_CELLS, drawn

FIELD_UM = (120, 90)


@pytest.fixture(scope="module")
def smear():
    return drawn(1500, 800, WHITE_CELLS * 8, size_um=0.25)


def watched(analyzer, microscope, **controls):
    """Plays the video to its end."""
    tally, cues = analyzer.new_tally(), []

    with pytest.raises(DeviceError, match="video ended"):
        scanned(
            analyzer, microscope, tally=tally, on_cue=lambda cue, _: cues.append(cue), **controls
        )
    return tally, cues


def assert_counted_once(tally, smear, stops):
    truth = shown(smear, stops, FIELD_UM)
    assert tally.counts["erythrocyte"] == pytest.approx(truth["erythrocyte"], rel=0.03)
    assert tally.white_cells == pytest.approx(sum(truth[label] for label in WHITE_CELLS), abs=1)


def test_going_back_or_resting_counts_nothing_twice(analyzer, smear):
    there = [Stop(5, 5), Stop(90, 8, rest_s=1.5), Stop(203, 4), Stop(230, 85), Stop(120, 90)]
    stops = [*there, there[1], replace(there[3], travel_s=0.03), Stop(50, 6), Stop(10, 80)]
    tally, _ = watched(analyzer, hand_driven_microscope(smear, stops, FIELD_UM))
    assert_counted_once(tally, smear, stops)
    assert len(tally.result().fields) == 6


def test_a_field_that_joins_two_jumps_counts_neither_again(analyzer, smear):
    stops = [Stop(x_um, 20, travel_s=0.03) for x_um in (5, 180, 92, 60, 140)]
    tally, _ = watched(analyzer, hand_driven_microscope(smear, stops, FIELD_UM))
    assert_counted_once(tally, smear, stops)


def test_the_cues(analyzer):
    slide = wedge_smear((600, 400), 0.25, WHITE_CELLS, np.random.default_rng(1))
    stops = [Stop(5, 5), Stop(165, 5, blur_um=1.5), Stop(165, 5)]
    cues, microscope = [], hand_driven_microscope(slide, stops, FIELD_UM)
    tally = scanned(analyzer, microscope, 2, on_cue=lambda cue, _: cues.append(cue))
    assert cues == ["go on", "too thick", "refocus", "done"]
    assert [field.status for field in tally.result().fields] == ["rejected", "ok"]


@pytest.mark.parametrize("change", ["objective", "resolution"])
def test_a_change_of_set_up_pauses_it_until_it_is_undone(analyzer, smear, change):
    stops = [Stop(5, 5), Stop(100, 5), Stop(100, 90), Stop(200, 5)]
    microscope = hand_driven_microscope(smear, stops, FIELD_UM)
    video, capture = microscope.devices.camera, microscope.devices.camera.capture
    closer = slide_from_image(cv2.resize(smear.rgb, None, fx=1.3, fy=1.3), 0.25)

    def capture_with_change(timeout_s):
        is_changed = 1.55 < microscope.devices.clock.now_s < 2.4
        video.slide = closer if is_changed and change == "objective" else smear
        video.size_px = (320, 240) if is_changed and change == "resolution" else (480, 360)
        return capture(timeout_s)

    video.capture = capture_with_change
    tally, cues = watched(analyzer, microscope)
    assert cues == ["go on", "paused", "go on"]
    assert_counted_once(tally, smear, [*stops[:2], stops[3]])


def test_a_picture_with_nothing_in_it_is_explained(analyzer):
    details, dark = (
        [],
        hand_driven_microscope(bare_glass(0.25, 3), [Stop(0, 0, rest_s=2)], (40, 40)),
    )
    with pytest.raises(DeviceError, match="video ended"):
        scanned(analyzer, dark, on_cue=lambda _, detail: details.append(detail))
    assert details[-1].startswith("too dark")


def test_a_resumed_count_waits_for_a_place_that_it_knows(analyzer, smear):
    first, _ = watched(analyzer, hand_driven_microscope(smear, [Stop(5, 5)], FIELD_UM))
    stops = [Stop(240, 100), Stop(20, 10), Stop(110, 10)]
    microscope = hand_driven_microscope(smear, stops, FIELD_UM)
    tally, cues = watched(analyzer, microscope, resumed=first.result())
    assert cues == ["paused", "go on"]
    assert_counted_once(tally, smear, [Stop(5, 5), *stops[1:]])
