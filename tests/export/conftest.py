import json
import zipfile

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from smearscope_device.simulator.tissue import tissue_of
from smearscope_export.cli.main import app
from tests.support.smears import WHITE_CELLS, drawn


@pytest.fixture
def export():
    """Runs `smearscope-export` with these arguments."""
    return lambda *arguments: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False
    )


def centred(label, seed):
    """A drawn cell in the middle of a 240-pixel crop: the slide, and the crop's corner."""
    slide = next(
        slide
        for slide in (drawn(400, 400, [label], 1000 * seed + k, 0.15) for k in range(1000))
        if max(abs(slide.cells[0].x_um - 30), abs(slide.cells[0].y_um - 30)) < 12
    )
    return slide, np.int_(np.array([slide.cells[0].x_um, slide.cells[0].y_um]) / 0.15) - 120


@pytest.fixture(scope="session")
def crops():
    """For each white-cell class, eight (rgb, mask, boxes) of drawn cells."""

    def crop(label, seed):
        slide, (x, y) = centred(label, seed)
        tissue, window = tissue_of(slide), np.s_[y : y + 240, x : x + 240]
        boxes = [
            (cell.label, np.clip([centre - radius, centre + radius], 0, 240))
            for cell in slide.cells
            for centre in [np.array([cell.x_um, cell.y_um]) / 0.15 - (x, y)]
            for radius in [cell.radii_um.mean() / 0.15]
            if (np.abs(centre - 120) < 120).all()
        ]
        return (
            slide.rgb[window],
            (np.uint8(tissue.cell_number == 1) + tissue.nucleus)[window],
            boxes,
        )

    return {label: [crop(label, seed) for seed in range(8)] for label in WHITE_CELLS}


@pytest.fixture(scope="session")
def drawn_data(crops, tmp_path_factory):
    """A data folder of drawn cells. Its `test` and `outside` images are empty files."""
    folder = tmp_path_factory.mktemp("data")
    names = [*WHITE_CELLS, "erythrocyte", "platelet"]
    coco = {"images": [], "annotations": [], "categories": [{"id": n, "name": n} for n in names]}
    splits = ["train"] * 4 + ["val"] * 2 + ["test", "outside"]
    with zipfile.ZipFile(folder / "pbc.zip", "w") as archive:
        for label, examples in crops.items():
            for number, ((rgb, mask, boxes), split) in enumerate(
                zip(examples, splits, strict=True)
            ):
                name = f"{label}{number}"
                coco["images"].append(
                    {"id": name, "file_name": f"{name}.png", "mask_file": f"{name}-mask.png"}
                    | {"width": 240, "height": 240, "pixel_size_um": 0.15}
                    | {"split": split, "label": label, "boxed": "all"}
                )
                coco["annotations"] += [
                    {"image_id": name, "category_id": kind, "bbox": [*low, *(high - low)]}
                    for kind, (low, high) in boxes
                ]
                for suffix, pixels in {"": rgb[..., ::-1], "-mask": mask}.items():
                    encoded = cv2.imencode(".png", pixels)[1].tobytes()
                    archive.writestr(
                        f"pbc/{name}{suffix}.png", encoded * (split in ("train", "val"))
                    )
        archive.writestr("pbc/annotations.json", json.dumps(coco))
    return folder
