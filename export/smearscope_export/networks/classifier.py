"""Names the cell at the centre of a crop."""

import timm
import torch
from torch import Tensor, nn

from smearscope.labels import CLASSES
from smearscope_export.data.crops import CROP_PX
from smearscope_export.networks.density import optical_density

# ConvNeXt has no batch normalisation, whose statistics belong to the labs it was trained in.
BACKBONE = "convnext_atto.d2_in1k"
EMBEDDING_SIZE = 320


class Classifier(nn.Module):
    disc: Tensor

    def __init__(self, pretrained: bool = False, whiten: float = 0.0) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            BACKBONE, pretrained=pretrained, num_classes=0, drop_path_rate=0.05
        )
        # The depthwise filters carry over from ImageNet, and their gradients cost a CPU the most.
        for name, parameter in self.backbone.named_parameters():
            parameter.requires_grad_("conv_dw" not in name)
        self.head = nn.Linear(EMBEDDING_SIZE, len(CLASSES))
        self.whiten = whiten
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

        # Darkness and colour are scaled apart: stains and cameras vary them apart.
        grey = density.mean(dim=1, keepdim=True)
        colour = density - grey
        grey_scale = mean(grey * grey).sqrt() + 0.05
        if self.whiten:
            colour = colour - 0.5 * grey * mean(colour * grey) / grey_scale**2
            colour_scale = 2 * mean((colour * colour).mean(dim=1, keepdim=True)).sqrt() + 0.04
        else:
            colour_scale = grey_scale
        return (0.8 - grey / grey_scale - colour / colour_scale) * window * 1.3

    def forward(self, crops: Tensor, white: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(self.normalise(crops, white)))
        return logits
