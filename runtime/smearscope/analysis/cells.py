"""The cells of one field."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import overload, override

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.naming import Names
from smearscope.backends.protocol import Floats
from smearscope.labels import LABELS
from smearscope_proto.v1 import result_pb2


@dataclass(frozen=True)
class Cells(Sequence[result_pb2.Cell]):
    """Every measurement, as arrays with a row for each cell. Indexing gives `Cell` messages."""

    id_prefix: str
    names: Names
    centres_px: Floats
    outlines_px: Floats
    on_border: NDArray[np.bool_]
    # By their names in the message, with NaN for a cell to which one does not apply.
    measurements: Mapping[str, Floats]
    entropy: Mapping[str, Floats]
    mean_intensity: Mapping[str, Floats]
    # By row, for the cells that have them. A nucleus is a mask of the classifier's crop.
    nuclei: Mapping[int, NDArray[np.bool_]]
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

        def of_whole_cells(values: Floats) -> Iterator[tuple[result_pb2.Cell, float]]:
            rows = np.flatnonzero(~self.on_border & ~np.isnan(values))
            return zip([cells[row] for row in rows.tolist()], rounded(values[rows], 3), strict=True)

        for name, values in self.measurements.items():
            for cell, value in of_whole_cells(values):
                setattr(cell, name, int(value) if name == "lobes" else value)
        for table in ("entropy", "mean_intensity"):
            for channel, values in getattr(self, table).items():
                for cell, value in of_whole_cells(values):
                    getattr(cell, table)[channel] = value
        for row, lymphocyte_type in self.lymphocyte_types.items():
            cells[row].lymphocyte_type = lymphocyte_type
        return cells
