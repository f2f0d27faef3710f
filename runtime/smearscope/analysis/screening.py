"""Settles a field's scale, finds its cells, and lets only a fit field through."""

from smearscope.analysis import quality
from smearscope.analysis.field import FieldResult
from smearscope.analysis.finding import Detections, find_cells
from smearscope.analysis.scale import ScaleEstimate, estimate_scale, scale_from
from smearscope.analysis.survey import survey
from smearscope.backends.protocol import Backend
from smearscope.bundle import FinderSpec

_USUAL_PIXEL_UM = 0.15


def settle_scale(
    backend: Backend, spec: FinderSpec, result: FieldResult, size_px: tuple[int, int]
) -> None:
    """Fills in a missing pixel size, and raises UnfitField for one that is no use."""
    if not result.pixel_size_um:
        estimate = _search(backend, spec, result, size_px)
        if estimate is None or estimate.pixel_size_um > quality.COARSEST_PIXEL_UM:
            # A bad exposure hides the red cells, and is then the reason to give.
            nothing = Detections.none()
            quality.check_exposure(survey(backend, nothing, _USUAL_PIXEL_UM, size_px), nothing)
        if estimate is None:
            raise quality.UnfitField(
                "no pixel size, and too few red cells to estimate it: "
                "if this is a thin, sharp blood smear, give the pixel size"
            )
        _adopt(estimate, result)
    elif result.pixel_size_um > quality.COARSEST_PIXEL_UM:
        quality.check_stated_scale(result.pixel_size_um, _search(backend, spec, result, size_px))
    quality.check_resolution(result.pixel_size_um)


def screen(
    backend: Backend,
    spec: FinderSpec,
    result: FieldResult,
    size_px: tuple[int, int],
    is_stated: bool,
) -> Detections:
    """The cells of the loaded view, or UnfitField. They refine an estimated scale, or check one."""
    whole_px = (0, 0, *size_px)
    with result.timed("find"):
        cells = find_cells(backend, spec, result.pixel_size_um, whole_px)
    implied = scale_from(cells, whole_px, spec)
    if not is_stated:
        if implied:
            _adopt(implied, result)
    elif not quality.confirms_scale(result.pixel_size_um, implied):
        quality.check_stated_scale(result.pixel_size_um, _search(backend, spec, result, size_px))
    with result.timed("quality"):
        quality.check_smear(survey(backend, cells, result.pixel_size_um, size_px), cells)
    return cells


def _search(
    backend: Backend, spec: FinderSpec, result: FieldResult, size_px: tuple[int, int]
) -> ScaleEstimate | None:
    with result.timed("scale"):
        return estimate_scale(backend, spec, size_px)


def _adopt(estimate: ScaleEstimate, result: FieldResult) -> None:
    result.pixel_size_um = float(f"{estimate.pixel_size_um:.3g}")
    result.pixel_size_source = "estimated"
