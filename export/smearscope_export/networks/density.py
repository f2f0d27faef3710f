"""Both networks read optical density, so that the lamp's colour and brightness drop out."""

import torch
from torch import Tensor

# Grey levels added before the logarithm, so that noise in dark pixels is not blown up.
_DARK_LEVEL = 6.0


def optical_density(rgb: Tensor, white: Tensor) -> tuple[Tensor, Tensor]:
    """Density, and where the image is: pure black is padding, and reads as bare glass."""
    inside = rgb.amax(dim=1, keepdim=True).clamp(max=1)
    return torch.log((white + _DARK_LEVEL) / (rgb + _DARK_LEVEL)) * inside, inside
