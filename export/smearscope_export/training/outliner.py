"""The outliner's loss."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from smearscope_export.data.crops import CROP_PX, augmented_crop, random_warp
from smearscope_export.data.masks import UNKNOWN, YES, MaskedCell
from smearscope_export.training.loop import BatchLoss, as_tensor, mixed_precision

_SHARES = {"published": 0.4, "model-labelled": 0.45, "drawn": 0.15}


def outliner_loss(pools: Mapping[str, Sequence[MaskedCell]], batch_size: int) -> BatchLoss:
    names = [name for name, pool in pools.items() if pool]
    shares = np.array([_SHARES[name] for name in names])

    def batch_loss(network: nn.Module, rng: np.random.Generator, device: torch.device) -> Tensor:
        examples = []
        for name in rng.choice(names, batch_size, p=shares / shares.sum()):
            cell, mask = pools[name][int(rng.integers(len(pools[name])))]
            warp = random_warp(cell, rng, 1.0)
            crop, white = augmented_crop(cell, warp, rng, rng.uniform(0.2, 1))
            truth = cv2.warpAffine(mask, warp, (CROP_PX, CROP_PX), flags=cv2.INTER_NEAREST)
            examples.append((crop, white, truth * crop.any(axis=2, keepdims=True)))
        crops, whites, truths = (as_tensor(part, device) for part in zip(*examples, strict=True))
        with mixed_precision(device):
            logits = network(crops, whites).float().permute(0, 2, 3, 1)
        is_yes, is_known = (truths == YES).float(), (truths != UNKNOWN).float()
        return functional.binary_cross_entropy_with_logits(logits, is_yes, is_known)

    return batch_loss
