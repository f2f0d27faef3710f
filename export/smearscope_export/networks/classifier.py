"""Names the cell at the centre of a crop."""

import timm
import torch
from timm.layers.classifier import NormMlpClassifierHead
from torch import Tensor, nn

from smearscope.labels import CLASSES
from smearscope_export.data.crops import CROP_PX
from smearscope_export.networks.density import optical_density

# ConvNeXt has no batch normalisation, whose statistics belong to the labs it was trained in.
BACKBONE = "convnext_atto.d2_in1k"
_STAGE_WIDTHS = (40, 80, 160, 320)


class Classifier(nn.Module):
    disc: Tensor

    def __init__(self, pretrained: bool = False, stages: int = 4) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            BACKBONE, pretrained=pretrained, num_classes=0, drop_path_rate=0.05
        )
        width = _STAGE_WIDTHS[stages - 1]
        if stages < len(_STAGE_WIDTHS):
            self.backbone.stages = self.backbone.get_submodule("stages")[:stages]  # type: ignore[index]
            self.backbone.head = NormMlpClassifierHead(width, 0)
        # The depthwise filters carry over from ImageNet, and their gradients cost a CPU the most.
        for name, parameter in self.backbone.named_parameters():
            parameter.requires_grad_("conv_dw" not in name)
        self.head = nn.Linear(width, len(CLASSES))
        axis = torch.linspace(-1, 1, CROP_PX)
        distance = torch.hypot(axis, axis[:, None])
        # A round window looks the same at every turn, and hides most neighbours.
        self.register_buffer("disc", ((1.04 - distance) / 0.08).clamp(0, 1), persistent=False)

    def normalise(self, crops: Tensor, white: Tensor) -> Tensor:
        """Crops are N × side × side × 3, from 0 to 255; `white` is N × 3."""
        density, inside = optical_density(crops.permute(0, 3, 1, 2), white[:, :, None, None])
        window = inside * self.disc

        def mean(values: Tensor) -> Tensor:
            area = window.mean(dim=(2, 3), keepdim=True) + 1e-3
            return (values * window).mean(dim=(2, 3), keepdim=True) / area

        depth = mean(density.mean(dim=1, keepdim=True) ** 2).sqrt() + 0.05
        return (0.8 - density / depth) * window * 1.3

    def forward(self, crops: Tensor, white: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(self.normalise(crops, white)))
        return logits


def channel_classifier(pretrained: bool = False) -> Classifier:
    """Without the last stage, which holds over half the weights, so that the bundle stays small."""
    return Classifier(pretrained, stages=3)
