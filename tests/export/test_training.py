import json

import cv2
import numpy as np
import pytest
import tifffile

torch = pytest.importorskip("torch")

from smearscope import Analyzer, Field  # noqa: E402
from smearscope.analysis.finding import OTHER, RED  # noqa: E402
from smearscope.labels import CLASSES  # noqa: E402
from smearscope_export.data.labelling import allowed_classes  # noqa: E402
from smearscope_export.data.outlines import Outlines  # noqa: E402
from smearscope_export.data.pairs import real_cells  # noqa: E402
from smearscope_export.data.tiles import Tile, mark_cells  # noqa: E402
from smearscope_export.training import NETWORKS  # noqa: E402
from smearscope_export.training.classifier import partial_label_loss  # noqa: E402
from smearscope_export.training.loop import Schedule, fit  # noqa: E402
from smearscope_export.tuning.approval import patient_key  # noqa: E402
from tests.support.smears import PIXEL_SIZE_UM, WHITE_CELLS, channels_in, frames_of  # noqa: E402


def test_a_coarse_label_accepts_any_class_that_it_allows():
    def loss(source, label, answer):
        logits = 9.0 * torch.tensor([[name == answer for name in CLASSES]])
        allowed = torch.tensor(allowed_classes(source, label))[None]
        return float(partial_label_loss(logits, allowed, torch.tensor([0.01])))

    assert loss("raabin", "neutrophil", "band_neutrophil") < 0.2
    assert loss("raabin", "neutrophil", "segmented_neutrophil") < 0.2
    assert loss("pbc", "lymphocyte", "variant_lymphocyte") < 0.2
    assert loss("jhu", "lymphocyte", "variant_lymphocyte") > 5


def test_an_unboxed_place_is_background_only_for_kinds_that_are_all_boxed():
    rays = np.full((1, 24), 20, np.float32)
    known = Outlines(np.float32([[30, 30]]), np.array([OTHER]), rays, rays / 20, (OTHER,))
    tile = Tile()
    mark_cells(tile, known, 1.0, np.zeros(2, int), np.zeros(2, int), np.full(2, 128))
    assert tile.heat[OTHER, 7, 7] == tile.heat_weight[RED, 7, 7] == 1
    assert (tile.heat_weight[OTHER, 25, 25], tile.heat_weight[RED, 25, 25]) == (1, 0)


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    def train(name, failing_step=None):
        torch.manual_seed(0)
        network, steps = torch.nn.Linear(4, 1), []

        def loss(network, rng, device):
            steps.append(1)
            if len(steps) == failing_step:
                raise KeyboardInterrupt
            inputs = torch.tensor(rng.random((8, 4), np.float32), device=device)
            return (network(inputs) - inputs.sum(dim=1, keepdim=True)).square().mean()

        fit(network, loss, Schedule(150, 0.3, 8), tmp_path / name)
        return network.weight, len(steps)

    with pytest.raises(KeyboardInterrupt):
        train("broken.pt", failing_step=120)
    (resumed, steps), (unbroken, _) = train("broken.pt"), train("whole.pt")
    assert steps == 50
    assert torch.equal(resumed, unbroken)
    assert (unbroken - 1).abs().max() < 0.2


@pytest.mark.parametrize("network", NETWORKS)
def test_each_network_trains_without_touching_test_images(export, drawn_data, tmp_path, network):
    call = ("--data", drawn_data, "--run", tmp_path, "--steps", 2, "--no-pretrained")
    assert export("train", network, *call).exit_code == 0
    saved = torch.load(tmp_path / f"{network}.pt")
    assert saved["step"] == 2
    assert all(value.isfinite().all() for value in saved["network"].values())


def test_a_saved_scan_trains_a_stain_that_the_runtime_loads(export, analyzer, slide, tmp_path):
    raw = tmp_path / "patient 7" / "raw"
    raw.mkdir(parents=True)
    tifffile.imwrite(raw / "00001.tif", np.array(frames_of(slide)), photometric="rgb")
    (raw / "scan.json").write_text(json.dumps({"pixel_size_um": PIXEL_SIZE_UM}))
    run, out = ("--run", tmp_path / "run"), tmp_path / "bundle"
    assert export("train", "stain-phase", "--pairs", raw.parent, "--steps", 2, *run).exit_code == 0
    assert export("onnx", *run, "--out", out).exit_code == 0

    own, field = Analyzer("cpu", out), Field(channels_in("phase", slide), PIXEL_SIZE_UM)
    assert own.bundle.manifest.learned_patients == (patient_key("patient 7"),)
    assert not np.array_equal(own.analyze_field(field).view, analyzer.analyze_field(field).view)
    assert export("onnx", *run, "--out", out).exit_code == 2


def test_a_real_stack_is_paired_with_its_colour_image(analyzer, slide, tmp_path):
    stack = np.array([*channels_in("tdr", slide).values()])
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack")
    turn = cv2.getRotationMatrix2D((256, 256), 2, 1.4) + np.array([[0, 0, 60], [0, 0, 70]])
    cv2.imwrite(tmp_path / "a-colour.png", cv2.warpAffine(slide.rgb, turn, (640, 640))[..., ::-1])
    cells = real_cells(analyzer, tmp_path, PIXEL_SIZE_UM)
    pair = cells[0].image
    transmission = pair.picture("tdr", None)[..., 1]
    assert np.corrcoef(transmission.ravel(), pair.rgb[..., 1].ravel())[0, 1] > 0.95
    assert len({cell.label for cell in cells} & set(WHITE_CELLS)) >= 3
