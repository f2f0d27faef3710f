"""The cSLIM paper's three networks, untrained: pix2pix, EfficientDet-D0 and U-Net."""

from itertools import pairwise

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

_CLASSES, _ANCHORS, _PYRAMID_WIDTH = 4, 9, 64


class Pix2pix(nn.Module):
    """The generator: eight levels down and up, from 64 channels to 512."""

    def __init__(self) -> None:
        super().__init__()
        widths = (64, 128, 256, 512, 512, 512, 512, 512)
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 4, 2, 1), nn.BatchNorm2d(b), nn.LeakyReLU(0.2))
            for a, b in pairwise((1, *widths))
        )
        self.up = nn.ModuleList(
            nn.Sequential(
                nn.ConvTranspose2d(a * (2 if level else 1), b, 4, 2, 1),
                nn.BatchNorm2d(b),
                nn.ReLU(),
            )
            for level, (a, b) in enumerate(pairwise(widths[::-1]))
        )
        self.last = nn.ConvTranspose2d(2 * widths[0], 3, 4, 2, 1)

    def forward(self, features: Tensor) -> Tensor:
        skips = [features := down(features) for down in self.down]
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            features = torch.cat([up(features), skip], dim=1)
        return torch.tanh(self.last(features))


def _separable(outputs: int = _PYRAMID_WIDTH) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(_PYRAMID_WIDTH, _PYRAMID_WIDTH, 3, padding=1, groups=_PYRAMID_WIDTH),
        nn.Conv2d(_PYRAMID_WIDTH, outputs, 1),
        nn.BatchNorm2d(outputs),
        nn.SiLU(),
    )


class _Fusion(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.shares, self.mix = nn.Parameter(torch.ones(inputs)), _separable()

    def forward(self, *levels: Tensor) -> Tensor:
        shares = self.shares.relu() / (self.shares.relu().sum() + 1e-4)
        fused: Tensor = self.mix(sum(s * level for s, level in zip(shares, levels, strict=True)))
        return fused


class _BiFpn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.downward = nn.ModuleList(_Fusion(2) for _ in range(4))
        self.upward = nn.ModuleList(_Fusion(inputs) for inputs in (3, 3, 3, 2))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        middle = [levels[-1]]
        for fuse, level in zip(self.downward, levels[-2::-1], strict=True):
            middle.insert(0, fuse(level, functional.interpolate(middle[0], scale_factor=2)))
        fused = [middle[0]]
        for index, fuse in enumerate(self.upward, 1):
            own = (levels[index], middle[index]) if index < 4 else (levels[index],)
            fused.append(fuse(*own, functional.max_pool2d(fused[-1], 3, 2, 1)))
        return fused


class EfficientDetD0(nn.Module):
    """EfficientNet-B0, three BiFPN layers over five levels, and heads three layers deep."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            "efficientnet_b0", features_only=True, out_indices=(2, 3, 4)
        )
        self.lateral = nn.ModuleList(
            nn.Conv2d(width, _PYRAMID_WIDTH, 1) for width in (40, 112, 320)
        )
        self.pyramid = nn.Sequential(*(_BiFpn() for _ in range(3)))
        self.heads = nn.ModuleList(
            nn.Sequential(*(_separable() for _ in range(3)), _separable(_ANCHORS * outputs)[:2])
            for outputs in (_CLASSES, 4)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = [narrow(x) for narrow, x in zip(self.lateral, self.backbone(image), strict=True)]
        for _ in range(2):
            levels.append(functional.max_pool2d(levels[-1], 3, 2, 1))
        levels = self.pyramid(levels)
        return [head(level) for head in self.heads for level in levels]


class UNet(nn.Module):
    """Five blocks down and four up, each one convolution with batch normalisation.

    The paper gives no widths. These are half the original U-Net's, so if anything it is too fast.
    """

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256, 512)

        def block(inputs: int, outputs: int) -> nn.Sequential:
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
            return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

        self.down = nn.ModuleList(block(a, b) for a, b in pairwise((3, *widths)))
        self.up = nn.ModuleList(block(a + b, b) for a, b in pairwise(widths[::-1]))
        self.last = nn.Conv2d(widths[0], 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.down:
            features = down(functional.max_pool2d(features, 2) if skips else features)
            skips.append(features)
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            features = up(
                torch.cat([functional.interpolate(features, scale_factor=2), skip], dim=1)
            )
        return torch.sigmoid(self.last(features))
