from dataclasses import replace

import numpy as np
import pytest

from smearscope.scanning.focus import Autofocus
from smearscope_device.acquisition import Acquirer
from smearscope_device.simulator.bench import Flaws
from smearscope_device.simulator.microscope import simulated_microscope
from tests.support.devices import BRIGHTFIELD, bench_of
from tests.support.smears import drawn

SETTINGS = replace(BRIGHTFIELD, field_size_um=(50, 50), has_focus=True, repeats=(40, 40))


def focusing(slide, flaws):
    microscope = simulated_microscope(slide, SETTINGS, flaws=flaws)
    microscope.devices.light.switch(True)
    autofocus = Autofocus(microscope.devices.focus, Acquirer(microscope).preview, 0.2)

    def visit(*position_um):
        autofocus.approach(position_um)
        microscope.devices.stage.move_to(*position_um)
        autofocus.arrive(position_um)
        return bench_of(microscope).defocus_um

    return autofocus, visit


def test_a_few_searches_map_a_tilted_and_warped_slide(slide):
    autofocus, visit = focusing(slide, Flaws(focus_um=7, tilt=(-0.003, 0.002), warp_um=1))
    for position_um in np.mgrid[0:2101:700, 0:1401:700].reshape(2, -1).T.tolist():
        assert abs(visit(*position_um)) < 0.25
    for position_um in np.random.default_rng(0).uniform(0, (2100, 1400), (20, 2)).tolist():
        assert abs(visit(*position_um)) < 0.5
    assert len(autofocus.map.points_um) == 12


@pytest.mark.parametrize(("red_cover", "focus_um"), [(0, 3), (0.4, 26)])
def test_bare_glass_or_a_focus_beyond_the_limits_gives_no_point(red_cover, focus_um):
    autofocus, visit = focusing(drawn(256, 256, (), red_cover=red_cover), Flaws(focus_um=focus_um))
    assert visit(0, 0) == -focus_um
    assert not autofocus.map.points_um
