"""A specimen's folder: result.json, cells.csv, report.html and the class maps."""

import csv
import io
import itertools
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from smearscope.analysis.maps import class_map, indexed_png, majority
from smearscope_proto.v1.result_pb2 import Cell, SpecimenResult

_log = logging.getLogger(__name__)

RESULT, CELLS, REPORT, MAPS = "result.json", "cells.csv", "report.html", "maps"
_MEASUREMENTS = [column.name for column in Cell.DESCRIPTOR.fields if column.has_presence]
_CHANNELS = {
    "entropy": ("grey", "phase", "dapi", "red"),
    "mean_intensity": ("r", "g", "b", "grey", "dapi", "red"),
}
_COLUMNS = (
    *("field", "source", "id", "label", "best_guess", "confidence", "blast_probability"),
    *("counted", "on_border", "x0", "y0", "x1", "y1", *_MEASUREMENTS),
    *(f"{table}_{channel}" for table, channels in _CHANNELS.items() for channel in channels),
    *("lymphocyte_type", "pixel_size_um", "pixel_size_source", "unvalidated"),
)


def as_dict(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def write_outputs(
    folder: Path,
    result: SpecimenResult,
    report_html: str | None,
    voters: Sequence[SpecimenResult] = (),
) -> None:
    """An earlier result in the folder moves to a subfolder; none is overwritten.

    `voters` are other bundles' results for the same fields, which have a vote in the maps.
    """
    texts = {CELLS: cells_csv(result), REPORT: report_html, RESULT: json.dumps(as_dict(result))}
    if earlier := [path for name in (*texts, MAPS) if (path := folder / name).exists()]:
        asides = (folder / f"earlier-{number}" for number in itertools.count(1))
        aside = next(path for path in asides if not path.exists())
        aside.mkdir()
        for path in earlier:
            path.rename(aside / path.name)
        _log.warning("The earlier result was moved to %s", aside)
    for name, text in texts.items():
        if text is not None:
            part = folder / f".{name}.part"
            part.write_text(text, "utf-8", newline="")
            part.replace(folder / name)
    for index, field in enumerate(result.fields):
        if field.status == "ok":
            votes = [each.fields[index] for each in (result, *voters)]
            shape = (field.height_px, field.width_px)
            maps = [class_map(vote.cells, shape) for vote in votes if vote.status == "ok"]
            (folder / MAPS).mkdir(exist_ok=True)
            (folder / MAPS / f"{index + 1:04}.png").write_bytes(indexed_png(majority(maps)))


def cells_csv(result: SpecimenResult) -> str:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(_COLUMNS)
    for number, field in enumerate(result.fields, 1):
        source = _as_text(field.source)
        writer.writerows(
            (
                *(number, source, cell.id, cell.label, cell.best_guess, cell.confidence),
                *(cell.blast_probability, cell.counted, cell.on_border, *cell.box),
                *(getattr(cell, name) if cell.HasField(name) else "" for name in _MEASUREMENTS),
                *map(cell.entropy.get, _CHANNELS["entropy"]),
                *map(cell.mean_intensity.get, _CHANNELS["mean_intensity"]),
                _as_text(cell.lymphocyte_type),
                *(field.pixel_size_um, field.pixel_size_source, field.unvalidated),
            )
            for cell in field.cells
        )
    return table.getvalue()


def _as_text(value: str) -> str:
    """A spreadsheet would run a value that starts like a formula."""
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
