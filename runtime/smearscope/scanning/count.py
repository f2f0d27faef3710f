"""What a motorised and a hand-driven count have in common."""

import statistics
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from smearscope.analysis.field import Channels, Field, FieldResult
from smearscope.analysis.tally import Tally
from smearscope.scanning.constellation import Vector
from smearscope.scanning.looks import brightness, cover
from smearscope.scanning.mosaic import Match, Mosaic
from smearscope_device.acquisition import SetUpChanged
from smearscope_device.frames import sampled
from smearscope_device.microscope import Microscope
from smearscope_device.protocols import PHASE_STEPS, TDR_CHANNELS, Pixels
from smearscope_proto.v1 import result_pb2

type Cue = Literal["go on", "refocus", "too thick", "paused", "done"]

# Neighbouring objectives, such as 50× and 60×, differ by a fifth.
_MOST_SCALE_CHANGE = 1.17
_TELLING_RED_CELLS = 15
_MOST_COVER = 0.8


@dataclass(frozen=True)
class Controls:
    """`resumed` is the result so far of a count to go on with. `max_fields` of 0 is no limit.

    `on_cue` gets a cue and its detail. `on_images` gets each listed field's corrected images.
    """

    max_fields: int = 0
    resumed: result_pb2.SpecimenResult | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    on_fault: Callable[[str], None] = lambda fault: None
    on_cue: Callable[[Cue, str], None] = lambda cue, detail: None
    on_images: Callable[[Sequence[Pixels], FieldResult], None] = lambda images, result: None


@dataclass(frozen=True)
class Analysed:
    images: list[Pixels]
    result: FieldResult


class Count:
    def __init__(
        self,
        microscope: Microscope,
        analyze: Callable[[Field], FieldResult],
        tally: Tally,
        target_cells: int,
        controls: Controls,
    ) -> None:
        self.microscope, self.target_cells, self.controls = microscope, target_cells, controls
        self._analyze, self._tally = analyze, tally
        self.mosaic = Mosaic(tally, controls.resumed.fields if controls.resumed else ())
        sizes_um = (_red_cell_um(tile.message.cells) for tile in self.mosaic.tiles)
        self._red_cell_sizes_um = [size_um for size_um in sizes_um if size_um]

    @property
    def is_done(self) -> bool:
        has_target = 0 < self.target_cells <= self._tally.white_cells
        return has_target or 0 < self.controls.max_fields <= self.mosaic.fields

    def analysed(self, raw: Sequence[Pixels], source: str) -> Analysed:
        """Raises SetUpChanged if the red cells show that the objective is another."""
        calibration = self.microscope.calibration
        images = [calibration.corrected(image) for image in raw[: 1 if _is_tdr(raw) else None]]
        for glow in raw[len(images) :]:
            images.append(
                _mono(calibration.flat.corrected_glow(glow) if calibration.flat else glow)
            )
        result = self._analyze(
            Field(
                channels_of_images(images),
                calibration.pixel_size_um,
                calibration.pixel_size_source,
                source=source,
                unvalidated=self.microscope.devices.unvalidated,
            )
        )
        # An image on the ideal simulator is counted as `smearscope analyze` would count it.
        if calibration.name or self.microscope.devices.stage is None:
            refuse_heaps(result)
            self._check_scale(result)
        return Analysed(images, result)

    def add(
        self, field: Analysed, corner_um: Vector | None, matches: Sequence[Match] = ()
    ) -> FieldResult:
        self.mosaic.add(field.result, corner_um, matches)
        if size_um := _red_cell_um(field.result.cells):
            self._red_cell_sizes_um.append(size_um)
        self.controls.on_images(field.images, field.result)
        return field.result

    def _check_scale(self, result: FieldResult) -> None:
        if result.reason.startswith("wrong pixel size"):
            raise SetUpChanged(f"the scale is not the calibrated one ({result.reason})")
        if (size_um := _red_cell_um(result.cells)) and self._red_cell_sizes_um:
            change = size_um / statistics.median(self._red_cell_sizes_um)
            if max(change, 1 / change) > _MOST_SCALE_CHANGE:
                raise SetUpChanged(
                    f"the scale has changed: red cells look {change:.2f} times their size so far. "
                    "Put the objective back"
                )


def refuse_heaps(result: FieldResult) -> None:
    """A slide has thinner places to offer, so a scan is stricter than the quality gate."""
    if result.status == "ok" and result.view is not None:
        sample = sampled(result.view)
        if cover(sample, brightness(sample)) > _MOST_COVER:
            result.status, result.cells = "rejected", ()
            result.reason = "too thick: move to where the red cells lie side by side"


def channels_of_images(images: Sequence[Pixels]) -> Channels:
    if _is_tdr(images):
        return dict(zip(TDR_CHANNELS, images, strict=True))
    return {"frames": images} if len(images) == PHASE_STEPS else {"rgb": images[0]}


def _is_tdr(images: Sequence[Pixels]) -> bool:
    return len(images) == len(TDR_CHANNELS)


def _mono(glow: Pixels) -> Pixels:
    """Behind its filter, a dye lights mainly one colour of a colour camera."""
    if glow.ndim == 2:
        return glow
    return np.ascontiguousarray(glow[..., int(glow[::8, ::8].mean(axis=(0, 1)).argmax())])


def _red_cell_um(cells: Sequence[result_pb2.Cell]) -> float | None:
    sizes_um = [c.diameter_um for c in cells if c.label == "erythrocyte" and not c.on_border]
    return statistics.median(sizes_um) if len(sizes_um) >= _TELLING_RED_CELLS else None
