import json
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from smearscope import FieldResult
from smearscope.labels import group_of
from smearscope_export.data.sources import Box, read_source, read_split
from smearscope_export.evaluation import classes
from smearscope_export.evaluation.answers import Answer
from smearscope_export.evaluation.figures import balanced
from smearscope_export.evaluation.modes import mask_figures, simulated_figures
from smearscope_export.evaluation.outlines import BoxScores
from smearscope_proto.v1.result_pb2 import Cell


def test_balanced_recall_weighs_classes_alike():
    figure = balanced(["a"] * 90 + ["b"] * 10, ["a"] * 95 + ["b"] * 5)
    assert figure.low < figure.value == 0.75 < figure.high


def test_average_precision_of_a_worked_example(drawn_data):
    boxes = tuple(Box("monocyte", (x, 0, x + 10, 10)) for x in (0, 20, 40, 60))
    # A hit, its double, a miss and another hit: (1/1 + 2/4) / 4 true boxes.
    cells = [
        Cell(best_guess="monocyte", confidence=1 - rank / 10, box=(x, 0, x + 10, 10))
        for rank, x in enumerate((0, 1, 90, 22))
    ]
    scores = BoxScores(grouped=False)
    scores.add(replace(read_split(drawn_data, "val")[0], boxes=boxes), FieldResult("", cells=cells))
    assert scores.average_precision().value == pytest.approx(0.375)


def test_flag_rates_follow_the_binomial():
    normal = [Answer("", name, Cell(label=name), None) for name in classes.NORMAL_SPECIMEN]
    blasts = [
        Answer("", "blast", Cell(label="monocyte", blast_probability=p), None) for p in (0, 0.5)
    ]
    quiet, raised = classes.flag_rates("", normal, blasts, 0.4).values()
    assert quiet.value == 0
    assert raised.value == pytest.approx(1 - 6 / 32, abs=0.03)


def test_pixel_scores_of_drawn_cells_are_high(analyzer, drawn_data):
    images = read_split(drawn_data, "val")
    assert mask_figures(analyzer, images)["`zheng`, white-cell pixel F1"].value > 0.95
    assert simulated_figures(analyzer, images, "tdr")["`pbc`, monocyte pixel F1"].value > 0.9


@pytest.mark.slow
def test_the_command_names_95_percent_of_pbc_test(data_dir, tmp_path):
    images = {
        Path(i.file_name).name: i for i in read_source(data_dir / "pbc.zip") if i.split == "test"
    }
    with zipfile.ZipFile(data_dir / "pbc.zip") as archive:
        archive.extractall(tmp_path, [f"pbc/{image.file_name}" for image in images.values()])
    call = ["--pixel-size", "0.15", "--no-report", "--out", tmp_path]
    subprocess.run(["smearscope", "analyze", tmp_path / "pbc/images", *call], check=True)

    right = 0
    for field in json.loads((tmp_path / "result.json").read_text())["fields"]:
        image = images[Path(field["source"]).name]
        cells = [cell for cell in field["cells"] if cell["label"] != "erythrocyte"]
        away_px = [np.linalg.norm(np.subtract(cell["centre"], image.centre_px)) for cell in cells]
        if cells and min(away_px) < 40:
            right += group_of(cells[np.argmin(away_px)]["label"]) == group_of(image.label)
    assert right / len(images) >= 0.95
