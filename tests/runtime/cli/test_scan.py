import json

import pytest

from smearscope.scanning.demo import demo_slide
from tests.support.smears import WHITE_CELLS, placed, white_counts


def test_the_demo_counts_the_cells_that_were_placed(run, tmp_path):
    assert run("demo", "--out", tmp_path).exit_code == 0
    result, truth = json.loads((tmp_path / "result.json").read_text()), placed(demo_slide())
    assert white_counts(result["counts"]) == white_counts(truth)
    assert len(white_counts(truth)) >= 5
    assert result["counts"]["erythrocyte"] == pytest.approx(truth["erythrocyte"], rel=0.02)
    assert result["unvalidated"] in (tmp_path / "report.html").read_text()


def test_an_image_can_be_scanned(run, slide_file, tmp_path):
    assert run("scan", "--slide", slide_file, "--out", tmp_path).exit_code == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert white_counts(result["counts"]) == dict.fromkeys(WHITE_CELLS, 1)
    assert result["fields"][0]["pixel_size_source"] == "estimated"


@pytest.mark.parametrize("config", [None, "", "[camera]", '[camera]\ndriver = "webcam"'])
def test_a_missing_camera_never_becomes_the_simulator(run, tmp_path, config):
    (tmp_path / "rig.toml").write_text(config or "")
    extra = () if config is None else ("--config", tmp_path / "rig.toml")
    done = run("scan", "--out", tmp_path / "out", *extra)
    assert done.exit_code == 2 and "camera" in done.stderr
    assert not (tmp_path / "out").exists()
