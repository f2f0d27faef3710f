"""How each network is trained. A run is a folder with a checkpoint for each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smearscope.analysis.analyzer import Analyzer
from smearscope.errors import InputError
from smearscope_export.data.crops import CellExample, bystander_cells, drawn_cells, labelled_cells
from smearscope_export.data.masks import masked_cells
from smearscope_export.data.pairs import Pair, drawn_pair_cells, red_bystanders, simulated_cells
from smearscope_export.data.sources import LabelledImage
from smearscope_export.data.tiles import TileSampler
from smearscope_export.networks.classifier import Classifier, channel_classifier
from smearscope_export.networks.finder import Finder
from smearscope_export.networks.outliner import Outliner
from smearscope_export.networks.stain import Stain
from smearscope_export.training.classifier import classifier_loss
from smearscope_export.training.finder import finder_loss
from smearscope_export.training.loop import Schedule, fit, load_weights
from smearscope_export.training.outliner import outliner_loss
from smearscope_export.training.stain import channel_crop, stain_loss

SCHEDULES = {
    "finder": Schedule(13_400, 3e-3, 24),
    "classifier": Schedule(8500, 5e-4, 48),
    "outliner": Schedule(2500, 4e-3, 24),
    "stain-phase": Schedule(2000, 2e-3, 16),
    "stain-tdr": Schedule(800, 2e-3, 16),
    "channel-classifier": Schedule(1600, 1e-3, 32),
}
# These learn from pairs, which a bundle with the first three helps to make.
PAIRED = ("stain-phase", "stain-tdr", "channel-classifier")
LEARNED_PATIENTS = "patients.txt"
_PAIRS_PER_SOURCE = {"pbc": 4000, "jhu": 2000}


def checkpoint_of(run: Path, network: str) -> Path:
    return run / f"{network}.pt"


def train_on_stained(
    network: str, images: Sequence[LabelledImage], schedule: Schedule, run: Path, pretrained: bool
) -> None:
    rng, batch_size = np.random.default_rng(0), schedule.batch_size
    checkpoint = checkpoint_of(run, network)
    # There is no use in drawing more smears than a short run will see.
    most = schedule.steps
    if network == "finder":
        sampler = TileSampler(images, min(2500, most))
        fit(Finder(), finder_loss(sampler, batch_size), schedule, checkpoint)
    elif network == "outliner":
        pools = masked_cells(images, rng, min(40, most))
        fit(Outliner(), outliner_loss(pools, batch_size), schedule, checkpoint)
    else:
        cells = (
            labelled_cells(images) + bystander_cells(images, rng) + drawn_cells(rng, min(150, most))
        )
        classifier = Classifier(pretrained and not checkpoint.exists())
        fit(classifier, classifier_loss(cells, batch_size), schedule, checkpoint)


def paired_cells(analyzer: Analyzer, images: Sequence[LabelledImage]) -> list[CellExample]:
    rng = np.random.default_rng(0)
    cells: list[CellExample] = []
    for source, count in _PAIRS_PER_SOURCE.items():
        own = [image for image in images if image.source == source]
        cells += simulated_cells(analyzer, [own[row] for row in rng.permutation(len(own))[:count]])
    return [
        *cells,
        *red_bystanders(cells[::5], rng),
        *drawn_pair_cells(max(len(cells) // 150, 1), rng),
    ]


def fresh_channel_classifier(run: Path, pretrained: bool) -> Classifier:
    """It starts from the run's classifier of stained images, if there is one."""
    teacher = checkpoint_of(run, "classifier")
    classifier = channel_classifier(pretrained and not teacher.exists())
    if teacher.exists():
        stained = load_weights(Classifier(), teacher).backbone.state_dict()
        body = {name: value for name, value in stained.items() if not name.startswith("head")}
        classifier.backbone.load_state_dict(body, strict=False)
    return classifier


def train_on_pairs(
    network: str, cells: Sequence[CellExample], schedule: Schedule, run: Path, pretrained: bool
) -> None:
    checkpoint = checkpoint_of(run, network)
    if network == "channel-classifier":
        classifier = fresh_channel_classifier(run, pretrained)
        fit(
            classifier,
            classifier_loss(cells, schedule.batch_size, channel_crop),
            schedule,
            checkpoint,
        )
        return
    mode = network.removeprefix("stain-")
    if not any(isinstance(cell.image, Pair) and cell.image.has(mode) for cell in cells):
        raise InputError(f"there is no {mode} pair to learn from")
    fit(Stain(), stain_loss(cells, mode, schedule.batch_size), schedule, checkpoint)
