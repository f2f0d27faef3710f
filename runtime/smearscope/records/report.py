"""A self-contained HTML report: the differential, a gallery of white cells, and the fields."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import jinja2
import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.maps import CLASS_COLOURS
from smearscope.backends.cpu_kernels import resample
from smearscope.backends.protocol import Window
from smearscope.labels import IN_DIFFERENTIAL, LABELS, PLATELETS, UNIDENTIFIED
from smearscope.records.plots import plots_of, unusualness
from smearscope_proto.v1 import result_pb2

# More would make a page too heavy for a cheap laptop. The gallery has every white cell.
_MOST_FIELD_PICTURES = 100
_MOST_OUTLIERS = 16
_OUTLIER_CROPS_PER_FIELD = 4
_PICTURE_SIDE_PX = 1000
_CROP_UM, _CROP_PX = 24.0, 128
_NOT_IN_GALLERY = ("erythrocyte", "platelet")
_OUTLINE_COLOURS = {
    "white cell": (0, 130, 60),
    "unidentified": (230, 120, 0),
    "red cell": (200, 60, 60),
    "platelet": (0, 110, 220),
    "other": (60, 60, 60),
}


@dataclass(frozen=True)
class _GalleryCell:
    cell: result_pb2.Cell
    field_number: int
    picture: str


class Report:
    """Keeps small pictures as fields stream past, so that no view has to be held."""

    def __init__(self) -> None:
        self._field_pictures: dict[int, str] = {}
        self._false_colours: dict[int, str] = {}
        self._crops: dict[tuple[int, int], str] = {}
        self._fields = 0

    def add(
        self,
        view: NDArray[np.uint8] | None,
        cells: Sequence[result_pb2.Cell],
        pixel_size_um: float,
        false_colour: NDArray[np.uint8] | None = None,
    ) -> None:
        """Call it once for each field, in order. An unreadable one has no view."""
        self._fields += 1
        if view is None:
            return
        if len(self._field_pictures) < _MOST_FIELD_PICTURES:
            self._field_pictures[self._fields] = _data_url(_outlined(view, cells))
            if false_colour is not None:
                self._false_colours[self._fields] = _data_url(_outlined(false_colour, ()))
        unusual = _unusual_rows(cells)
        for row, cell in enumerate(cells):
            if cell.label not in _NOT_IN_GALLERY or row in unusual:
                side_px = _CROP_UM / pixel_size_um
                x_px, y_px = (centre - side_px / 2 for centre in cell.centre)
                crop = resample(view, Window(x_px, y_px, side_px / _CROP_PX, _CROP_PX, _CROP_PX))
                self._crops[self._fields, row] = _data_url(crop)

    def html(self, result: result_pb2.SpecimenResult) -> str:
        galleries: dict[str, list[_GalleryCell]] = {label: [] for label in (UNIDENTIFIED, *LABELS)}
        pictured = {}
        for (number, row), picture in self._crops.items():
            if (cell := result.fields[number - 1].cells[row]).counted:
                pictured[cell.id] = _GalleryCell(cell, number, picture)
                if cell.label not in _NOT_IN_GALLERY:
                    galleries[cell.label].append(pictured[cell.id])
        plots = plots_of(
            [c for f in result.fields for c in f.cells if c.counted and not c.on_border]
        )
        outliers = [pictured[c.id] for c in plots.outliers if c.id in pictured] if plots else []
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("smearscope.records", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
        )
        environment.filters["words"] = lambda label: label.replace("_", " ")
        return environment.get_template("report.html.jinja").render(
            result=result,
            galleries={label: cells for label, cells in galleries.items() if cells},
            other_labels=[label for label in LABELS if label not in IN_DIFFERENTIAL],
            field_pictures=self._field_pictures,
            false_colours=self._false_colours,
            plots=plots,
            outliers=outliers[:_MOST_OUTLIERS],
            class_colours=CLASS_COLOURS,
            most_field_pictures=_MOST_FIELD_PICTURES,
            colours=_OUTLINE_COLOURS,
            crop_um=_CROP_UM,
        )


def _unusual_rows(cells: Sequence[result_pb2.Cell]) -> set[int]:
    """The red cells and platelets that may prove to be the specimen's outliers."""
    unusual = set()
    for label in _NOT_IN_GALLERY:
        rows = [row for row, cell in enumerate(cells) if cell.label == label and not cell.on_border]
        order = unusualness([cells[row] for row in rows]).argsort()
        unusual |= {rows[index] for index in order[-_OUTLIER_CROPS_PER_FIELD:]}
    return unusual


def _outlined(view: NDArray[np.uint8], cells: Sequence[result_pb2.Cell]) -> NDArray[np.uint8]:
    step_px = max(max(view.shape[:2]) / _PICTURE_SIDE_PX, 1)
    height, width = (max(round(side / step_px), 1) for side in view.shape[:2])
    picture = resample(view, Window(0, 0, step_px, width, height))
    fraction_bits = 3
    for cell in cells:
        points = (np.reshape(cell.outline[:], (-1, 2)) / step_px - 0.5) * 2**fraction_bits
        colour = _OUTLINE_COLOURS[_outline_kind(cell.label)]
        thickness = 1 if cell.label in _NOT_IN_GALLERY else 2
        polygons = [points.astype(np.int32)]
        cv2.polylines(picture, polygons, True, colour, thickness, cv2.LINE_AA, fraction_bits)
    return picture


def _outline_kind(label: str) -> str:
    if label in IN_DIFFERENTIAL:
        return "unidentified" if label == UNIDENTIFIED else "white cell"
    return "red cell" if label == "erythrocyte" else "platelet" if label in PLATELETS else "other"


def _data_url(rgb: NDArray[np.uint8]) -> str:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.data).decode()}"
