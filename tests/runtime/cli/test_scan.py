import json
import os
import signal

import cv2
import pytest
import tifffile

from smearscope.scanning.demo import demo_slide
from smearscope.scanning.journal import Journal
from smearscope_device.simulator.bench import Bench
from tests.support.smears import WHITE_CELLS, drawn, placed, white_counts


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


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


@pytest.fixture
def wide_file(tmp_path):
    cv2.imwrite(
        path := tmp_path / "wide.png", drawn(1500, 500, WHITE_CELLS * 3, size_um=0.3).rgb[..., ::-1]
    )
    return path


def simulator_file(folder, *lines):
    table = ["[camera]", 'driver = "simulator"', 'slide = "wide.png"', "pixel_size_um = 0.3"]
    (folder / "rig.toml").write_text("\n".join([*table, *lines]))
    return folder / "rig.toml"


def test_a_scan_and_its_replay_count_what_analyze_counts(run, wide_file, tmp_path):
    scale = ("--pixel-size", 0.3)
    run("analyze", wide_file, *scale, "--out", tmp_path / "whole")
    scan = ("scan", "--slide", wide_file, *scale, "--target-cells", 0, "--save-raw")
    assert run(*scan, "--out", tmp_path / "scan").exit_code == 0
    assert run("scan", "--replay", tmp_path / "scan", "--out", tmp_path / "again").exit_code == 0
    whole, scanned, again = (result_in(tmp_path / name) for name in ("whole", "scan", "again"))
    assert scanned["differential"]["denominator"] == whole["differential"]["denominator"]
    assert sum(scanned["counts"].values()) == pytest.approx(sum(whole["counts"].values()), rel=0.02)
    assert (again["counts"], again["unvalidated"]) == (scanned["counts"], scanned["unvalidated"])
    assert tifffile.imread(tmp_path / "scan/raw/00001.tif").shape == (400, 533, 3)
    assert not (tmp_path / "scan/unfinished").exists()

    overview = cv2.imread(tmp_path / "scan/overview.jpg")[:150, :450, 1]
    small = cv2.resize(cv2.imread(wide_file), (450, 150), interpolation=cv2.INTER_AREA)[..., 1]
    assert cv2.matchTemplate(overview, small, cv2.TM_CCOEFF_NORMED).max() > 0.85


def test_saved_frame_sets_can_be_replayed(run, wide_file, tmp_path):
    config = simulator_file(tmp_path)
    run("scan", "--config", config, "--max-fields", 1, "--save-raw", "--out", tmp_path / "scan")
    assert run("scan", "--replay", tmp_path / "scan", "--out", tmp_path / "again").exit_code == 0
    assert result_in(tmp_path / "again")["counts"] == result_in(tmp_path / "scan")["counts"]


def test_a_terminated_scan_puts_the_lamp_out_and_can_be_resumed(
    run, wide_file, tmp_path, monkeypatch
):
    config, out = simulator_file(tmp_path, 'mode = "brightfield"'), tmp_path / "out"
    scan = ("scan", "--config", config, "--save-raw", "--out", out)
    add, switch, lamp = Journal.add, Bench.switch, []
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", lambda *a: (add(*a), os.kill(os.getpid(), signal.SIGTERM)))
        patch.setattr(Bench, "switch", lambda self, on: (switch(self, on), lamp.append(on)))
        stopped = run(*scan, "--specimen", "Zoë [1]")
    assert stopped.exit_code == 1 and "--resume" in stopped.stderr and lamp == [True, False]
    assert len(result_in(out)["fields"]) == 1

    other = tmp_path / "other.png"
    cv2.imwrite(other, cv2.imread(wide_file)[::-1])
    refused = run("scan", "--slide", other, "--pixel-size", 0.3, "--resume", "--out", out)
    assert refused.exit_code == 2 and "does not match" in refused.stderr

    assert run(*scan, "--resume").exit_code == 0
    result = result_in(out)
    assert (result["specimen_id"], result["differential"]["denominator"]) == ("Zoë [1]", 15)
    assert len(list(out.glob("raw/*.tif"))) == len(result["fields"]) == 8
    assert "no unfinished scan" in run(*scan, "--resume").stderr


def test_a_flawed_microscope_counts_once_it_is_calibrated(run, wide_file, tmp_path):
    config = simulator_file(tmp_path, 'mode = "brightfield"', "flawed = true")
    scan = ("scan", "--config", config, "--out", tmp_path / "out")
    assert "has no calibration" in run(*scan, "--objective", "40x").stderr
    calibrated = run("calibrate", "--config", config, "--objective", "40x", "--micrometer", 10)
    assert "Pixel size: 0.30" in calibrated.stdout
    assert "name the objective" in run(*scan).stderr
    assert run(*scan, "--objective", "40x").exit_code == 0
    result = result_in(tmp_path / "out")
    assert result["differential"]["denominator"] == 15 and result["unvalidated"]
    assert result["provenance"]["calibration"].startswith("40x, no. 1, ")
    assert result["fields"][0]["pixel_size_source"] == "calibrated"


def test_a_hand_driven_count_prints_its_cues(run, wide_file, tmp_path):
    config = simulator_file(tmp_path, 'mode = "hand"')
    done = run("scan", "--config", config, "--target-cells", 8, "--out", tmp_path / "out")
    assert done.exit_code == 0 and "GO ON" in done.stderr and "DONE" in done.stderr


def test_an_unplugged_camera_is_named(run, tmp_path):
    table = '[camera]\ndriver = "v4l2"\ndevice = "video7"\nsize_px = [640, 480]'
    (tmp_path / "rig.toml").write_text(table)
    done = run("calibrate", "--config", tmp_path / "rig.toml", "--objective", "40x")
    assert done.exit_code == 1 and "no camera at" in done.stderr
