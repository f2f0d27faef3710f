"""The losses of the virtual stains, and the crops of the channel classifier."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from smearscope.optics.false_colour import GROUND_LEVEL
from smearscope_export.data.crops import CellExample, random_warp, sampling_weights, warped_crop
from smearscope_export.data.pairs import Pair
from smearscope_export.networks.stain import Stain
from smearscope_export.training.classifier import Crop
from smearscope_export.training.loop import BatchLoss, as_tensor, mixed_precision

# pix2pix weighs L1 a hundred times the adversarial term, on images from −1 to 1.
_L1_WEIGHT = 100 / 127.5


def _pair_of(cell: CellExample) -> Pair:
    assert isinstance(cell.image, Pair)
    return cell.image


def _random_mode(cell: CellExample, rng: np.random.Generator) -> str:
    """Phase is the harder, so it gets twice the turns."""
    return str(rng.choice([mode for mode in ("phase", "phase", "tdr") if _pair_of(cell).has(mode)]))


def channel_crop(cell: CellExample, rng: np.random.Generator, mode: str | None = None) -> Crop:
    """In either mode, unless one is named: one classifier serves both."""
    pair, mode = _pair_of(cell), mode or _random_mode(cell, rng)
    crop, shown = warped_crop(cell, pair.picture(mode, rng), random_warp(cell, rng, 0.5), rng)
    return crop * shown, np.full(3, GROUND_LEVEL, np.float32)


def stain_loss(cells: Sequence[CellExample], mode: str, batch_size: int) -> BatchLoss:
    cells = [cell for cell in cells if _pair_of(cell).has(mode)]
    weights = sampling_weights(cells)

    def batch_loss(network: nn.Module, rng: np.random.Generator, device: torch.device) -> Tensor:
        assert isinstance(network, Stain)
        examples = []
        for row in rng.choice(len(cells), batch_size // 2, p=weights):
            cell, pair = cells[row], _pair_of(cells[row])
            both = np.dstack([pair.picture(mode, rng), pair.rgb])
            # One crop on the cell, and one beside it, among red cells and the image's edge.
            for wander_px in (0, 30):
                warp = random_warp(cell, rng, 0.5)
                warp[:, 2] += rng.normal(0, wander_px, 2)
                crop, inside = warped_crop(cell, both, warp, rng)
                examples.append((crop[..., :3] * inside, crop[..., 3:], inside))
        pictures, views, shown = (as_tensor(part, device) for part in zip(*examples, strict=True))

        def bce(logits: Tensor, is_true: bool) -> Tensor:
            return functional.softplus(-logits if is_true else logits).mean()

        with mixed_precision(device):
            painted: Tensor = network.painter(pictures)
            views, painted = views * shown, painted * shown
            # Each side's loss reaches its own weights alone, so one step serves both.
            fixed = {name: value.detach() for name, value in network.critic.named_parameters()}
            fooling = bce(functional_call(network.critic, fixed, (pictures, painted)), True)
            judging = bce(network.critic(pictures, views), True)
            judging = judging + bce(network.critic(pictures, painted.detach()), False)
        return (_L1_WEIGHT * (painted - views).abs().mean() + fooling + judging / 2) / 10

    return batch_loss
