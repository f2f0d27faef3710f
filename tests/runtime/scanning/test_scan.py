import itertools

import pytest

from smearscope.scanning.scan import field_positions_um, scan
from smearscope_device.protocols import DeviceError
from smearscope_device.simulator.microscope import simulated_microscope
from tests.support.smears import PIXEL_SIZE_UM, WHITE_CELLS, drawn, result_of, white_counts


@pytest.fixture(scope="module")
def wide_slide():
    return drawn(1700, 700, WHITE_CELLS * 5)


def test_a_scan_with_faults_counts_what_the_whole_image_holds(analyzer, wide_slide):
    faults = itertools.cycle(["dropped", *[""] * 6, "late", *[""] * 7, "stale", *[""] * 7])
    microscope, tally = simulated_microscope(wide_slide, faults=faults), analyzer.new_tally()
    fields = list(scan(microscope, analyzer.analyze_field, tally, 0))
    whole = result_of(analyzer, analyzer.analyze(wide_slide.rgb, PIXEL_SIZE_UM)).counts
    assert len(fields) == len(field_positions_um(microscope)) == 6
    assert white_counts(tally.counts) == white_counts(whole) == dict.fromkeys(WHITE_CELLS, 5)
    assert tally.counts["erythrocyte"] == pytest.approx(whole["erythrocyte"], rel=0.02)
    assert "simulator" in tally.result().unvalidated
    assert not microscope.light.is_on


def test_a_scan_stops_at_its_target(analyzer, wide_slide):
    tally = analyzer.new_tally()
    assert len(list(scan(simulated_microscope(wide_slide), analyzer.analyze_field, tally, 8))) < 4
    assert tally.white_cells >= 8


def test_a_dead_camera_keeps_the_fields_so_far_and_puts_the_lamp_out(analyzer, wide_slide):
    faults = itertools.chain([""] * 8, itertools.repeat("dropped"))
    microscope, tally = simulated_microscope(wide_slide, faults=faults), analyzer.new_tally()
    with pytest.raises(DeviceError):
        list(scan(microscope, analyzer.analyze_field, tally, 0))
    result = tally.result()
    assert len(result.fields) == 2
    assert "dropped" in result.flags[0].reason
    assert not microscope.light.is_on
