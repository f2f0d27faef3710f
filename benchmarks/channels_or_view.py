"""Compares a classifier on the raw channels with one on the view that is painted from them.

`python -m benchmarks.channels_or_view DATA RUN`, where RUN has the stains' checkpoints. Both
classifiers start alike, train alike on simulated pairs, and are scored on `val`.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer

from smearscope import Analyzer
from smearscope.labels import group_of
from smearscope.optics.matching import GLASS_LEVEL
from smearscope_export.data.crops import CellExample
from smearscope_export.data.labelling import allowed_classes
from smearscope_export.data.pairs import simulated_cells
from smearscope_export.data.sources import read_split
from smearscope_export.evaluation.figures import proportion
from smearscope_export.networks.stain import Stain
from smearscope_export.training import recipes
from smearscope_export.training.classifier import Crop, classifier_loss
from smearscope_export.training.loop import as_tensor, fit, load_weights
from smearscope_export.training.stain import channel_crop

_CPU = torch.device("cpu")
_PAINTED_GLASS = np.full(3, GLASS_LEVEL, np.float32)


def compare(
    train: Sequence[CellExample], val: Sequence[CellExample], run: Path, steps: int
) -> None:
    painters = {
        mode: load_weights(Stain(), recipes.checkpoint_of(run, f"stain-{mode}")).painter
        for mode in ("phase", "tdr")
    }

    @torch.no_grad()
    def painted_crop(cell: CellExample, rng: np.random.Generator, mode: str | None = None) -> Crop:
        mode = mode or str(rng.choice(["phase", "phase", "tdr"]))
        crop, _ = channel_crop(cell, rng, mode)
        view = painters[mode](as_tensor([crop], _CPU))[0].clamp(1, 255).byte().numpy()
        return view * crop.any(axis=2, keepdims=True), _PAINTED_GLASS

    schedule = replace(recipes.SCHEDULES["channel-classifier"], steps=steps)
    allowed = np.array([allowed_classes(cell.source, group_of(cell.label)) for cell in val])
    for name, crop_of in {"raw channels": channel_crop, "painted view": painted_crop}.items():
        network = recipes.fresh_channel_classifier(run, pretrained=False)
        with tempfile.TemporaryDirectory() as scratch:
            loss = classifier_loss(train, schedule.batch_size, crop_of)
            fit(network, loss, schedule, Path(scratch) / "throwaway.pt")
        for mode in painters:
            rng = np.random.default_rng(0)
            crops, whites = zip(*(crop_of(cell, rng, mode) for cell in val), strict=True)
            with torch.no_grad():
                batches = zip(
                    torch.split(as_tensor(crops, _CPU), 64),
                    torch.split(as_tensor(whites, _CPU), 64),
                    strict=True,
                )
                guesses = torch.cat([network(*batch) for batch in batches]).argmax(dim=1)
            print(
                f"{mode}, {name}: {proportion(allowed[np.arange(len(val)), guesses])}", flush=True
            )


def main(data: Path, run: Path, steps: int = 1600) -> None:
    analyzer = Analyzer()
    train = recipes.paired_cells(analyzer, read_split(data, "train"))
    val = [image for image in read_split(data, "val") if image.source == "pbc"][::2]
    compare(train, list(simulated_cells(analyzer, val)), run, steps)


if __name__ == "__main__":
    typer.run(main)
