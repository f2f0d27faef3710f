"""Finds every cell in a tile: a centre, a coarse kind and a radial outline."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from smearscope_export.data.outlines import KINDS, RAYS
from smearscope_export.data.tiles import STRIDE_PX
from smearscope_export.networks.density import optical_density
from smearscope_export.networks.layers import conv

_USUAL_LOG_RADIUS_PX = math.log(12)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(conv(channels, channels), conv(channels, channels)[:2])

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.layers(features))


def local_white(rgb: Tensor) -> Tensor:
    """The colour of bare glass, every 16 pixels: the brightest patch within about 20 µm."""
    brightest = functional.max_pool2d(functional.avg_pool2d(rgb, 4), 4)
    return functional.max_pool2d(brightest, 7, 1, 3)


class Finder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(4, 16, 4, 2), conv(16, 32, 4, 2), conv(32, 32))
        self.middle = nn.Sequential(conv(32, 64, 4, 2), _Residual(64))
        self.coarse = nn.Sequential(conv(64, 96, 3, 2), _Residual(96), conv(96, 64, 1))
        self.to_fine = nn.Sequential(conv(64, 64), conv(64, 32, 1))
        self.mix = conv(32, 48)
        self.heat = nn.Conv2d(48, KINDS, 3, padding=1)
        self.shape = nn.Conv2d(48, 2 + RAYS, 1)
        with torch.no_grad():
            self.heat.get_parameter("bias").fill_(-4)
            self.shape.weight.mul_(0.1)
            self.shape.get_parameter("bias")[2:].fill_(_USUAL_LOG_RADIUS_PX)

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Tiles are N × height × width × 3, from 0 to 255, with sides that 16 divides.

        Gives each kind's logit and the cell's shape every `STRIDE_PX`, and the local white.
        """
        rgb = tiles.permute(0, 3, 1, 2)
        white = local_white(rgb)
        smooth_white = functional.interpolate(white, scale_factor=16, mode="bilinear")
        fine = self.fine(torch.cat(optical_density(rgb, smooth_white), dim=1))
        middle = self.middle(fine)
        middle = middle + functional.interpolate(self.coarse(middle), scale_factor=2)
        mixed = self.mix(fine + functional.interpolate(self.to_fine(middle), scale_factor=2))
        # A radius needs more digits than bfloat16 has.
        with torch.autocast(tiles.device.type, enabled=False):
            shape = self.shape(mixed.float())
        return self.heat(mixed), shape, white


class PeakPicker(nn.Module):
    """The finder as it ships: one tile in, its strongest peaks out, best first."""

    def __init__(self, finder: Finder, peaks: int) -> None:
        super().__init__()
        self.finder = finder
        self.peaks = peaks

    def forward(self, tile: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Gives each peak's grid index, kind scores, offset (px), radii (px) and local white.

        Places stay integers, as half precision cannot hold a coordinate.
        """
        logits, shape, white = self.finder(tile)
        kinds = logits.sigmoid()
        score = kinds.sum(dim=1, keepdim=True)
        is_peak = (score >= functional.max_pool2d(score, 3, 1, 1)).to(score.dtype)
        index = (score * is_peak).flatten().topk(self.peaks).indices

        def at_peaks(maps: Tensor) -> Tensor:
            return maps.flatten(2)[0].index_select(1, index).T

        shapes = at_peaks(shape)
        return (
            index.int(),
            at_peaks(kinds) * at_peaks(is_peak),
            shapes[:, :2] * STRIDE_PX,
            shapes[:, 2:].clamp(max=6).exp(),
            at_peaks(functional.interpolate(white, scale_factor=16 // STRIDE_PX)),
        )
