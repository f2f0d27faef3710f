"""A lab's own labelled crops: FOLDER/CLASS/PATIENT/image, with the cell at each one's centre."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.analyzer import Analyzer
from smearscope.analysis.field import Field, FieldResult, Mode, channels_of
from smearscope.errors import InputError
from smearscope.images import decode_images, is_image_name, read_file
from smearscope_export.evaluation.answers import Answer, answer_at

_log = logging.getLogger(__name__)
_HELD_APART_SHARE = 0.3
_SPLIT_TRIES = 200


@dataclass(frozen=True)
class Crop:
    path: Path
    label: str
    patient: str


@dataclass(frozen=True)
class EmbeddedCrops:
    embeddings: NDArray[np.float32]
    labels: NDArray[np.str_]
    patients: NDArray[np.str_]


def list_crops(folder: Path, need_patients: bool) -> list[Crop]:
    """An image straight under its class is a patient of its own, unless patients are needed."""
    crops = []
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if not is_image_name(path) or any(part.startswith(".") for part in parts):
            continue
        if len(parts) < 2 + need_patients:
            layout = "CLASS/PATIENT/image" if need_patients else "CLASS/image"
            raise InputError(f"{path}: crops must lie in {folder}/{layout}")
        crops.append(Crop(path, parts[0], parts[1]))
    if not crops:
        raise InputError(f"{folder} holds no image file")
    return crops


def analyze_crop(
    analyzer: Analyzer, crop: Crop, mode: Mode, pixel_size_um: float | None
) -> FieldResult:
    try:
        channels = channels_of(mode, decode_images(read_file(crop.path)))
        return analyzer.analyze_field(Field(channels, pixel_size_um))
    except InputError as error:
        raise InputError(f"{crop.path}: {error}") from error


def answer_of(crop: Crop, result: FieldResult) -> Answer:
    """Its source is the patient."""
    height_px, width_px = result.view.shape[:2] if result.view is not None else (0, 0)
    if result.reason:
        _log.warning("%s: %s", crop.path, result.reason)
    return answer_at(result, (width_px / 2, height_px / 2), crop.patient, crop.label)


def embed_crops(
    analyzer: Analyzer, crops: list[Crop], pixel_size_um: float | None
) -> EmbeddedCrops:
    answers = [
        answer_of(crop, analyze_crop(analyzer, crop, "brightfield", pixel_size_um))
        for crop in crops
    ]
    found = [answer for answer in answers if answer.embedding is not None]
    _log.info("A cell was found at the centre of %d of %d crops", len(found), len(crops))
    return EmbeddedCrops(
        np.array([answer.embedding for answer in found], np.float32),
        np.array([answer.truth for answer in found], str),
        np.array([answer.source for answer in found], str),
    )


def hold_patients_apart(cells: EmbeddedCrops) -> NDArray[np.bool_]:
    """Marks whole patients, so that each class has about 30% of its cells marked."""
    patients, patient_of = np.unique(cells.patients, return_inverse=True)
    if len(patients) < 2:
        raise InputError("it takes cells from two patients or more, so that some can be held apart")
    _, class_of, sizes = np.unique(cells.labels, return_inverse=True, return_counts=True)
    rng = np.random.default_rng(0)
    tries = rng.random((_SPLIT_TRIES, len(patients)))[:, patient_of] < _HELD_APART_SHARE

    def unevenness(held: NDArray[np.bool_]) -> float:
        shares = np.bincount(class_of, held) / sizes
        return float(np.abs(shares - _HELD_APART_SHARE).sum() + np.isin(shares, (0, 1)).sum())

    return np.asarray(min(tries, key=unevenness))
