"""Rejects fields in which nothing can be counted with trust, and says why.

The limits lie between what the `val` images measure and what spoilt copies of them do.
"""

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.finding import RED, Detections
from smearscope.analysis.scale import ScaleEstimate
from smearscope.analysis.survey import Survey
from smearscope.images import sparse_sample

COARSEST_PIXEL_UM = 0.56

_SMALLEST_SIDE_PX = 32
_DARKEST_LEVEL = 35
_MOST_SCALE_ERROR = 1.6
_CONFIRMING_SCALE_ERROR = 1.35
# Fewer red cells than this cannot overrule a stated pixel size.
_OVERRULING_RED_CELLS = 5


class UnfitField(Exception):
    """The field was read, but is not fit to count."""


def check_picture(view: NDArray[np.uint8], needs_colour: bool) -> None:
    """What shows at any scale."""
    if min(view.shape[:2]) < _SMALLEST_SIDE_PX:
        raise UnfitField(f"too small: a side is under {_SMALLEST_SIDE_PX} pixels")
    red, green, blue = sparse_sample(view, 4000).reshape(-1, 3).T
    brightest = np.maximum(np.maximum(red, green), blue)
    if (brightest >= _DARKEST_LEVEL).mean() < 0.01:
        raise UnfitField("too dark: check the lamp and the exposure")
    darkest = np.minimum(np.minimum(red, green), blue)
    if needs_colour and (brightest - darkest).max() <= 2 and np.ptp(green) > 20:
        raise UnfitField("a grey image: cells are classed by the colours of their stain")


def check_resolution(pixel_size_um: float) -> None:
    if pixel_size_um > COARSEST_PIXEL_UM:
        raise UnfitField(
            f"too coarse to classify, at {pixel_size_um:.2g} µm a pixel: "
            "it takes 0.5 or less, so use a stronger objective or a larger image"
        )


def confirms_scale(stated_um: float, implied: ScaleEstimate | None) -> bool:
    """Whether the red cells found at the stated scale make a search for another needless."""
    return (
        implied is not None
        and implied.red_cells >= _OVERRULING_RED_CELLS
        and _scale_error(stated_um, implied) < _CONFIRMING_SCALE_ERROR
        and implied.cover > 0.03
    )


def check_stated_scale(stated_um: float, estimate: ScaleEstimate | None) -> None:
    if (
        estimate is not None
        and estimate.red_cells >= _OVERRULING_RED_CELLS
        and _scale_error(stated_um, estimate) > _MOST_SCALE_ERROR
    ):
        raise UnfitField(
            f"wrong pixel size: it is given as {stated_um:g} µm, but the red cells suggest "
            f"{estimate.pixel_size_um:.2g} µm. Check the decimal point and the objective"
        )


def check_exposure(look: Survey, cells: Detections) -> None:
    has_red_cells = (cells.kind_scores[:, RED] > 0.7).sum() >= 3
    is_bleached = look.clipped_share > 0.8 and (not has_red_cells or look.washed_out_share > 0.15)
    if is_bleached or look.washed_out_share > 0.26:
        raise UnfitField("overexposed: lower the lamp or the exposure")
    if look.noise > 0.06:
        raise UnfitField("too noisy: use more light and less gain")
    if look.contrast < 0.08:
        raise UnfitField("blank: there are no cells")


def check_smear(look: Survey, cells: Detections) -> None:
    check_exposure(look, cells)
    if look.blur_um > 0.88:
        raise UnfitField("blurred: refocus")
    usual_score = float(cells.scores.mean()) if len(cells) else 0
    # Rouleaux leave little glass too, but their cells are still plain to the finder.
    is_heaped = (
        look.contrast > 0.6
        and look.glass_share < 0.2
        and (usual_score + look.glass_share < 0.88 or look.layering > 1.7)
    )
    # So does a field packed with white cells, and that is the one that must pass.
    if is_heaped and (cells.kinds == RED).sum() >= 6 and look.white_cell_share < 0.35:
        raise UnfitField("too thick: move to where the red cells lie side by side")
    if look.explained_share < 0.35 or usual_score < 0.47:
        raise UnfitField("not a thin blood smear: little in it looks like blood cells")


def _scale_error(stated_um: float, estimate: ScaleEstimate) -> float:
    return max(stated_um / estimate.pixel_size_um, estimate.pixel_size_um / stated_um)
