"""The classifier's loss, for labels that are coarse, noisy and uneven between labs."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from smearscope.labels import CLASSES
from smearscope_export.data.crops import (
    CellExample,
    augmented_crop,
    random_warp,
    sampling_weights,
)
from smearscope_export.data.labelling import allowed_classes
from smearscope_export.training.loop import BatchLoss, as_tensor, mixed_precision

# The share of each source's labels taken to be wrong: `jhu`'s are routine sign-offs.
_LABEL_NOISE = {"jhu": 0.15, "marrow": 0.15, "bccd": 0.25}
_USUAL_LABEL_NOISE = 0.01
_SMOOTHING = 0.02
# Some crops are shown nearly as they are, so that accuracy at home is kept.
_MILD_SHARE, _MILD_STRENGTH = 0.25, 0.3

# A crop, and the colour of its glass.
type Crop = tuple[NDArray[np.uint8], NDArray[np.float32]]


def partial_label_loss(logits: Tensor, allowed: Tensor, noise: Tensor) -> Tensor:
    """Any allowed class is right. `noise` bounds what one wrong label can cost."""
    log_probabilities = logits.log_softmax(dim=1)
    allowed_probability = (log_probabilities.exp() * allowed).sum(dim=1)
    fit = -torch.log((1 - noise) * allowed_probability + noise / logits.shape[1])
    return fit.mean() - _SMOOTHING * log_probabilities.mean()


def source_priors(
    sources: NDArray[np.str_], allowed: NDArray[np.bool_], weights: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Each cell's source's log class shares, as they are sampled.

    Added to the logits in training only, they explain what the lab alone would predict,
    so the network gains less by recognising the lab.
    """
    shares = allowed / allowed.sum(axis=1, keepdims=True) * weights[:, None]
    priors = np.zeros(allowed.shape, np.float32)
    for source in np.unique(sources):
        own = shares[sources == source].sum(axis=0)
        priors[sources == source] = np.log(own / own.sum() + 0.1 / len(CLASSES))
    return priors


def stained_crop(cell: CellExample, rng: np.random.Generator) -> Crop:
    strength = _MILD_STRENGTH if rng.random() < _MILD_SHARE else 1.0
    return augmented_crop(cell, random_warp(cell, rng, strength), rng, strength)


def classifier_loss(
    cells: Sequence[CellExample],
    batch_size: int,
    crop_of: Callable[[CellExample, np.random.Generator], Crop] = stained_crop,
) -> BatchLoss:
    weights = sampling_weights(cells)
    allowed = np.array([allowed_classes(cell.source, cell.label) for cell in cells])
    priors = source_priors(np.array([cell.source for cell in cells]), allowed, weights)
    noise = np.array([_LABEL_NOISE.get(c.source, _USUAL_LABEL_NOISE) for c in cells], np.float32)

    def batch_loss(network: nn.Module, rng: np.random.Generator, device: torch.device) -> Tensor:
        chosen = rng.choice(len(cells), batch_size, p=weights)
        crops, whites = zip(*(crop_of(cells[row], rng) for row in chosen), strict=True)
        with mixed_precision(device):
            logits = network(as_tensor(crops, device), as_tensor(whites, device))
        logits = logits.float() + as_tensor(priors[chosen], device)
        return partial_label_loss(
            logits, as_tensor(allowed[chosen], device), as_tensor(noise[chosen], device)
        )

    return batch_loss
