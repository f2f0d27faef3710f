"""The finder's loss, which charges only for what the labels say."""

from dataclasses import fields

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from smearscope.analysis.finding import OTHER
from smearscope_export.data.tiles import Tile, TileSampler
from smearscope_export.training.loop import BatchLoss, mixed_precision

# Red cells, small platelets, and the rest: a missed white cell costs the most.
_KIND_WEIGHTS = (1.0, 2.0, 3.0)


def tile_loss(logits: Tensor, shape: Tensor, truth: dict[str, Tensor]) -> Tensor:
    weight = truth["heat_weight"] * logits.new_tensor(_KIND_WEIGHTS)[:, None, None]
    heat = functional.binary_cross_entropy_with_logits(logits, truth["heat"], weight)
    # A loosely placed white cell needs one strong answer nearby, wherever that is.
    best_nearby = functional.max_pool2d(logits[:, OTHER : OTHER + 1], 5, 1, 2)
    loose = functional.binary_cross_entropy_with_logits(
        best_nearby, truth["loose"] * 0.85, truth["loose"]
    )
    errors = (shape - truth["shape"]).abs() * truth["shape_weight"]
    return 10 * heat + 60 * loose + 5 * errors[:, :2].mean() + 60 * errors[:, 2:].mean()


def finder_loss(sampler: TileSampler, batch_size: int) -> BatchLoss:
    def batch_loss(network: nn.Module, rng: np.random.Generator, device: torch.device) -> Tensor:
        tiles = [sampler.sample(rng) for _ in range(batch_size)]
        truth = {
            part.name: torch.from_numpy(np.stack([getattr(t, part.name) for t in tiles])).to(device)
            for part in fields(Tile)
        }
        with mixed_precision(device):
            logits, shape, _ = network(truth["rgb"].float())
        return tile_loss(logits.float(), shape, truth)

    return batch_loss
