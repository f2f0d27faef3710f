"""Names, outlines and measures the cells that the finder found."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis import morphometry
from smearscope.analysis.cells import Cells
from smearscope.analysis.field import FieldResult
from smearscope.analysis.finding import Detections
from smearscope.analysis.geometry import cut_to_field
from smearscope.analysis.masks import with_closer_outlines
from smearscope.analysis.naming import (
    Names,
    name_cells,
    name_embeddings,
    needs_classifier,
    run_on_cells,
)
from smearscope.analysis.viewing import Inputs
from smearscope.backends.protocol import Backend, Floats
from smearscope.bundle import (
    CHANNEL_CLASSIFIER,
    CHANNEL_HEAD,
    CLASSIFIER,
    HEAD,
    LYMPHOCYTE_HEAD,
    OUTLINER,
    Bundle,
)
from smearscope.labels import GROUPS, LABELS, NUCLEATED, UNIDENTIFIED
from smearscope.optics.false_colour import GROUND_LEVEL

# An outline this near the edge is taken to be cut by it.
_BORDER_UM = 0.15
_IS_NUCLEATED = np.isin(LABELS, (*NUCLEATED, UNIDENTIFIED))
_IS_LYMPHOCYTE = np.isin(LABELS, GROUPS["lymphocyte"])


def describe(
    backend: Backend,
    bundle: Bundle,
    inputs: Inputs,
    found: Detections,
    result: FieldResult,
    wavelength_nm: float | None,
) -> Cells:
    """The stained view must be loaded. With a wavelength, unstained cells are weighed."""
    spec, pixel_size_um = bundle.manifest.classifier, result.pixel_size_um
    size_px = (inputs.picture.shape[1], inputs.picture.shape[0])
    rows, mask_pixel_um = np.flatnonzero(needs_classifier(found)), spec.crop_um / spec.crop_px

    masks = np.zeros((0, 2, spec.crop_px, spec.crop_px), np.float32)
    if len(rows):
        with result.timed("outline"):
            masks = run_on_cells(backend, OUTLINER, spec, found[rows], pixel_size_um)
    with result.timed("classify"):
        embeddings, answers = _classify(backend, bundle, inputs, found[rows], result)

    with result.timed("measure"):
        # A cut cell keeps the finder's outline, which guesses at the part that is out of view.
        is_whole = ~_is_on_border(found.outlines_px, size_px, pixel_size_um)[rows]
        outlined = _IS_NUCLEATED[answers.label] & is_whole
        step_px = mask_pixel_um / pixel_size_um
        found = with_closer_outlines(found, rows[outlined], masks[outlined, 0], step_px)
        nuclei = dict(zip(rows[outlined].tolist(), masks[outlined, 1] > 0.5, strict=True))
        outlines_px = found.outlines_px
        measurements = morphometry.shapes(outlines_px, pixel_size_um, nuclei, mask_pixel_um)
        channels = morphometry.channels(backend, inputs, outlines_px)
        if channels.mean_phase_rad is not None:
            measurements["mean_phase_rad"] = channels.mean_phase_rad
    if inputs.phase_rad is not None and wavelength_nm:
        with result.timed("halo"):
            measurements["dry_mass_pg"], result.halo_um = morphometry.dry_masses(
                inputs.phase_rad, found, pixel_size_um, wavelength_nm, bool(inputs.frames)
            )

    is_stained = not result.view_is_virtual
    return Cells(
        id_prefix=result.fingerprint,
        names=name_cells(found, rows, answers),
        centres_px=found.centres_px,
        outlines_px=cut_to_field(outlines_px, size_px),
        on_border=_is_on_border(outlines_px, size_px, pixel_size_um),
        measurements=measurements,
        entropy=channels.entropy,
        mean_intensity=channels.mean_intensity,
        nuclei=nuclei,
        embeddings=dict(zip(rows.tolist(), embeddings, strict=True)),
        lymphocyte_types=_lymphocyte_types(bundle, rows, embeddings, answers) if is_stained else {},
    )


def _classify(
    backend: Backend, bundle: Bundle, inputs: Inputs, cells: Detections, result: FieldResult
) -> tuple[Floats, Names]:
    spec, graph, head = bundle.manifest.classifier, CLASSIFIER, HEAD
    if result.view_is_virtual:
        # The channels themselves class cells better than a view that is painted from them.
        backend.load(inputs.picture)
        graph, head = CHANNEL_CLASSIFIER, CHANNEL_HEAD
        cells = replace(cells, white=np.full_like(cells.white, GROUND_LEVEL))
    embeddings = np.zeros((0, bundle.heads[head].weight.shape[1]), np.float32)
    if len(cells):
        embeddings = run_on_cells(backend, graph, spec, cells, result.pixel_size_um)
    return embeddings, name_embeddings(embeddings, bundle.heads[head], spec.min_confidence)


def _lymphocyte_types(
    bundle: Bundle, rows: NDArray[np.intp], embeddings: Floats, answers: Names
) -> dict[int, str]:
    if (stage := bundle.heads.get(LYMPHOCYTE_HEAD)) is None:
        return {}
    chosen = _IS_LYMPHOCYTE[answers.label]
    types = stage.probabilities(embeddings[chosen]).argmax(axis=1)
    return {int(row): stage.labels[index] for row, index in zip(rows[chosen], types, strict=True)}


def _is_on_border(
    outlines_px: Floats, size_px: tuple[int, int], pixel_size_um: float
) -> NDArray[np.bool_]:
    border_px = _BORDER_UM / pixel_size_um
    beyond = (outlines_px < border_px) | (outlines_px > np.subtract(size_px, border_px))
    return np.asarray(beyond.any(axis=(1, 2)))
