from dataclasses import replace

import numpy as np
import pytest

from smearscope.analysis.field import FieldResult
from smearscope.bundle import STAINS
from smearscope.scanning.count import Controls
from smearscope.scanning.raw import RawWriter, replay
from smearscope.scanning.scan import scan
from smearscope_device.simulator.fluorescence import tdr_channels
from smearscope_device.simulator.microscope import simulated_microscope
from tests.support.devices import BRIGHTFIELD, scanned
from tests.support.smears import WHITE_CELLS, drawn, placed


@pytest.fixture(scope="module")
def smear():
    return drawn(800, 400, WHITE_CELLS)


def fluorescent(smear):
    return simulated_microscope(smear, replace(BRIGHTFIELD, bits=16), glow=tdr_channels(smear))


def test_each_field_has_its_three_channels_and_so_has_its_replay(analyzer, smear, tmp_path):
    microscope, fields = fluorescent(smear), []

    def note(field):
        fields.append(field.channels)
        return FieldResult(field.source, "rejected")

    controls = Controls(on_field=RawWriter(tmp_path, microscope, "", 0).add)
    list(scan(microscope, note, analyzer.new_tally(), 0, controls))
    list(replay(tmp_path, note, analyzer.new_tally()))
    for name, whole in tdr_channels(smear).items():
        for taken, again, column in zip(fields[:2], fields[2:], (0, 300), strict=True):
            truth = whole[:, column : column + 500]
            assert np.corrcoef(taken[name].ravel(), truth.ravel())[0, 1] > 0.98
            assert np.array_equal(taken[name], again[name])


def test_a_fluorescent_smear_is_counted(analyzer, smear):
    if STAINS["tdr"] not in analyzer.bundle.files:
        pytest.skip("this bundle has no networks for fluorescence")
    tally = scanned(analyzer, fluorescent(smear))
    assert tally.white_cells == len(WHITE_CELLS)
    assert tally.counts["erythrocyte"] == pytest.approx(placed(smear)["erythrocyte"], rel=0.05)
