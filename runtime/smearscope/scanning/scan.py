"""Walks a slide field by field until enough white cells are counted."""

import math
from collections.abc import Callable, Generator, Iterator

import numpy as np

from smearscope.analysis.field import Field, FieldResult
from smearscope.analysis.tally import Tally
from smearscope_device.acquisition import acquire_frame_set
from smearscope_device.protocols import Microscope

# Wider than a white cell, so that each is whole in some field.
_OVERLAP_UM = 26.0


def field_positions_um(microscope: Microscope) -> list[tuple[float, float]]:
    """Rows across the stage's whole travel, each the other way from the last."""
    axes = []
    for travel_um, side_px in zip(
        microscope.stage.travel_um, microscope.field_size_px, strict=True
    ):
        side_um = side_px * microscope.pixel_size_um
        step_um = max(side_um - _OVERLAP_UM, side_um / 2)
        axes.append(np.linspace(0, travel_um, math.ceil(travel_um / step_um) + 1).tolist())
    return [(x, y) for row, y in enumerate(axes[1]) for x in axes[0][:: -1 if row % 2 else 1]]


def scan(
    microscope: Microscope,
    analyze: Callable[[Field], FieldResult],
    tally: Tally,
    target_cells: int,
    on_fault: Callable[[str], None] = lambda fault: None,
) -> Generator[FieldResult]:
    """Adds each field to `tally` and yields it. A target of 0 covers the whole area.

    Closing the generator stops the scan. The lamp goes off however it ends.
    """
    microscope.light.switch(True)
    try:
        for field in _acquire_fields(microscope, on_fault):
            result = analyze(field)
            tally.add(result)
            yield result
            if 0 < target_cells <= tally.white_cells:
                return
    except Exception as error:
        tally.stopped_early(str(error))
        raise
    finally:
        microscope.light.switch(False)


def _acquire_fields(microscope: Microscope, on_fault: Callable[[str], None]) -> Iterator[Field]:
    for target_um in field_positions_um(microscope):
        x_um, y_um = microscope.stage.move_to(*target_um)
        frames = [tagged.frame.pixels for tagged in acquire_frame_set(microscope, on_fault)]
        yield Field(
            {"frames": frames},
            microscope.pixel_size_um,
            microscope.pixel_size_source,
            position_um=(x_um, y_um),
            source=f"x {x_um:.0f} µm, y {y_um:.0f} µm",
            unvalidated=microscope.unvalidated,
        )
