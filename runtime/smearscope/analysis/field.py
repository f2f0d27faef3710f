"""What goes into the analysis of one field, and what comes out."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, overload, override

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.naming import Names
from smearscope.backends.protocol import Floats
from smearscope.labels import LABELS
from smearscope_proto.v1 import result_pb2

Status = Literal["ok", "rejected", "error"]
type Channels = Mapping[str, NDArray[np.generic] | Sequence[NDArray[np.generic]]]


@dataclass(frozen=True)
class Field:
    """`channels` holds "rgb", a stained image; or "frames", the four images of a cSLIM set.

    With no `pixel_size_um` it is estimated. `position_um` places the top left corner on the slide.
    """

    channels: Channels
    pixel_size_um: float | None = None
    pixel_size_source: str = "given"
    position_um: tuple[float, float] | None = None
    source: str = ""
    unvalidated: str = ""


def channels_of(images: Sequence[NDArray[np.generic]]) -> Channels:
    """One image is a stained one; more are a frame set."""
    return {"rgb": images[0]} if len(images) == 1 else {"frames": images}


@dataclass(frozen=True)
class Cells(Sequence[result_pb2.Cell]):
    """Every measurement, as arrays with a row for each cell. Indexing gives `Cell` messages."""

    id_prefix: str
    names: Names
    centres_px: Floats
    outlines_px: Floats
    on_border: NDArray[np.bool_]
    area_um2: Floats
    grey_entropy: Floats
    mean_phase_rad: Floats | None
    # Only for the rows that the classifier saw.
    embeddings: Mapping[int, Floats]
    lymphocyte_types: Mapping[int, str]

    @override
    def __len__(self) -> int:
        return len(self.centres_px)

    @overload
    def __getitem__(self, index: int) -> result_pb2.Cell: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[result_pb2.Cell]: ...
    @override
    def __getitem__(self, index: int | slice) -> result_pb2.Cell | Sequence[result_pb2.Cell]:
        return self._messages[index]

    @override
    def __iter__(self) -> Iterator[result_pb2.Cell]:
        return iter(self._messages)

    @cached_property
    def _messages(self) -> list[result_pb2.Cell]:
        def rounded(values: Floats, digits: int) -> list[float]:
            return list(values.astype(np.float64).round(digits).tolist())

        outlines, names = self.outlines_px, self.names
        columns = {
            "label": [LABELS[index] for index in names.label],
            "best_guess": [LABELS[index] for index in names.best_guess],
            "confidence": rounded(names.confidence, 4),
            "blast_probability": rounded(names.blast_probability, 4),
            "box": rounded(np.hstack([outlines.min(axis=1), outlines.max(axis=1)]), 1),
            "outline": rounded(outlines.reshape(len(self), 2 * outlines.shape[1]), 1),
            "centre": rounded(self.centres_px, 1),
            "on_border": self.on_border.tolist(),
        }
        cells = [
            result_pb2.Cell(id=f"{self.id_prefix}-{row}", **dict(zip(columns, values, strict=True)))
            for row, values in enumerate(zip(*columns.values(), strict=True))
        ]
        area_um2, entropy = rounded(self.area_um2, 2), rounded(self.grey_entropy, 4)
        diameter_um = rounded(2 * np.sqrt(self.area_um2 / np.pi), 2)
        for row in np.flatnonzero(~self.on_border).tolist():
            cell = cells[row]
            cell.area_um2, cell.diameter_um = area_um2[row], diameter_um[row]
            cell.entropy["grey"] = entropy[row]
            if self.mean_phase_rad is not None:
                cell.mean_phase_rad = round(float(self.mean_phase_rad[row]), 4)
        for row, lymphocyte_type in self.lymphocyte_types.items():
            cells[row].lymphocyte_type = lymphocyte_type
        return cells


@dataclass
class FieldResult:
    """The fields of the `FieldResult` message, with the stained view and the time of each stage."""

    source: str
    status: Status = "ok"
    reason: str = ""
    pixel_size_um: float = 0.0
    pixel_size_source: str = ""
    position_um: tuple[float, float] | None = None
    unvalidated: str = ""
    fingerprint: str = ""
    cells: Cells | tuple[()] = ()
    view: NDArray[np.uint8] | None = field(default=None, repr=False)
    stage_seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started_s = time.perf_counter()
        try:
            yield
        finally:
            elapsed_s = time.perf_counter() - started_s
            self.stage_seconds[stage] = self.stage_seconds.get(stage, 0) + elapsed_s

    def write_to(self, message: result_pb2.FieldResult) -> None:
        message.source, message.status, message.reason = self.source, self.status, self.reason
        message.pixel_size_um = self.pixel_size_um
        message.pixel_size_source = self.pixel_size_source
        message.unvalidated, message.fingerprint = self.unvalidated, self.fingerprint
        message.cells.extend(self.cells)
        if self.view is not None:
            message.height_px, message.width_px = self.view.shape[:2]
        if self.position_um is not None:
            message.position.x_um, message.position.y_um = self.position_um
