"""Parts that several networks share."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    """Works at half the resolution and below, and unfolds its last features to full size."""

    def __init__(self, inputs: int, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(conv(fine, coarse, 4, 2), conv(coarse, coarse))
            for fine, coarse in pairwise((inputs, *widths))
        )
        self.narrow = nn.ModuleList(conv(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(conv(width, width) for width in widths[:-1])
        self.unfold = nn.Conv2d(widths[0], 4 * outputs, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(features := down(features))
        for skip, narrow, up in reversed(list(zip(skips, self.narrow, self.up, strict=False))):
            features = up(skip + functional.interpolate(narrow(features), scale_factor=2))
        return functional.pixel_shuffle(self.unfold(features), 2)
