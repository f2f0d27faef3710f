"""Settles a field's scale, finds its cells, and lets only a fit field through."""

from smearscope.analysis import quality
from smearscope.analysis.field import FieldResult
from smearscope.analysis.finding import Detections, find_cells
from smearscope.analysis.scale import ScaleEstimate, estimate_scale, scale_from
from smearscope.analysis.survey import survey
from smearscope.backends.protocol import Backend
from smearscope.bundle import FinderSpec


def screen(
    backend: Backend, spec: FinderSpec, result: FieldResult, size_px: tuple[int, int]
) -> Detections:
    """The cells of the loaded view, or UnfitField. A missing pixel size is filled in."""
    whole_px, is_stated = (0, 0, *size_px), bool(result.pixel_size_um)

    def estimate() -> ScaleEstimate | None:
        with result.timed("scale"):
            return estimate_scale(backend, spec, size_px)

    def adopt(scale: ScaleEstimate) -> None:
        result.pixel_size_um = float(f"{scale.pixel_size_um:.3g}")
        result.pixel_size_source = "estimated"

    if not is_stated:
        if (searched := estimate()) is None:
            raise quality.UnfitField(
                "no pixel size, and too few red cells to estimate it: "
                "if this is a thin, sharp blood smear, give the pixel size"
            )
        adopt(searched)
    elif result.pixel_size_um > quality.COARSEST_PIXEL_UM:
        quality.check_stated_scale(result.pixel_size_um, estimate())
    quality.check_resolution(result.pixel_size_um)

    with result.timed("find"):
        cells = find_cells(backend, spec, result.pixel_size_um, whole_px)
    implied = scale_from(cells, whole_px, spec)
    if not is_stated and implied:
        adopt(implied)
    elif is_stated and not quality.confirms_scale(result.pixel_size_um, implied):
        quality.check_stated_scale(result.pixel_size_um, estimate())
    with result.timed("quality"):
        quality.check_smear(survey(backend, cells, result.pixel_size_um, size_px), cells)
    return cells
