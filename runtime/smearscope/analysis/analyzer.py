"""The one path from a field to its measured cells."""

import logging
import math
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from smearscope.analysis import quality
from smearscope.analysis.field import Cells, Field, FieldResult
from smearscope.analysis.finding import Detections
from smearscope.analysis.geometry import areas, cut_to_field
from smearscope.analysis.naming import embed_cells, name_cells, name_embeddings, needs_classifier
from smearscope.analysis.scale import estimate_scale
from smearscope.analysis.screening import screen
from smearscope.analysis.tally import Tally
from smearscope.backends.choice import BackendName, open_backend
from smearscope.bundle import LYMPHOCYTE_HEAD, load_bundle
from smearscope.errors import InputError
from smearscope.images import checked_pixels, stained_view
from smearscope.labels import GROUPS, LABELS
from smearscope.optics.phase import checked_frames
from smearscope_device.protocols import Pixels
from smearscope_proto.v1 import result_pb2

_log = logging.getLogger(__name__)

FRAMES_UNVALIDATED = "The cSLIM mode has been tested on simulated frames only."
# An outline this near the edge is taken to be cut by it.
_BORDER_UM = 0.15
_LYMPHOCYTES = [LABELS.index(label) for label in GROUPS["lymphocyte"]]


class Analyzer:
    """Finds, names and measures the cells of a field. Threads may share one; they take turns."""

    def __init__(self, backend: BackendName = "auto", model: Path | str | None = None) -> None:
        self.bundle = load_bundle(Path(model) if model else None)
        self.backend, self.backend_reason = open_backend(backend, self.bundle)
        _log.info("Backend: %s, because %s", self.backend.name, self.backend_reason)
        self._finder = self.bundle.manifest.finder
        self._classifier = self.bundle.manifest.classifier
        self._head = self.bundle.head()
        has_stage = LYMPHOCYTE_HEAD in self.bundle.files
        self._lymphocyte_head = self.bundle.head(LYMPHOCYTE_HEAD) if has_stage else None
        self._turn = threading.Lock()

    def analyze(self, rgb: NDArray[np.generic], pixel_size_um: float | None = None) -> FieldResult:
        """One stained image: height × width × RGB, in 8 or 16 bits."""
        return self.analyze_field(Field({"rgb": rgb}, pixel_size_um))

    def analyze_field(self, field: Field) -> FieldResult:
        """Raises InputError for what is no image. An unfit one comes back `rejected`."""
        check_pixel_size(field.pixel_size_um)
        if not all(map(math.isfinite, field.position_um or ())):
            raise InputError(f"a position must be finite, not {field.position_um}")
        result = FieldResult(field.source, position_um=field.position_um)
        with result.timed("view"):
            frames = _frames_of(field)
            result.view = view = stained_view(frames[0])
            result.fingerprint = xxhash.xxh3_64_hexdigest(view.data, seed=view.shape[1])
        has_phase = len(frames) > 1
        result.unvalidated = field.unvalidated or (FRAMES_UNVALIDATED if has_phase else "")
        if field.pixel_size_um:
            result.pixel_size_um = field.pixel_size_um
            result.pixel_size_source = field.pixel_size_source
        try:
            with result.timed("quality"):
                quality.check_picture(view)
            with self._turn, self.backend.loaded(view):
                size_px = (view.shape[1], view.shape[0])
                found = screen(self.backend, self._finder, result, size_px)
                if has_phase:
                    with result.timed("phase"):
                        self.backend.load_phase(frames)
                result.cells = self._describe(result, found, size_px, has_phase)
        except quality.UnfitField as unfit:
            result.status, result.reason = "rejected", str(unfit)
        return result

    def recover_phase(self, frames: Sequence[NDArray[np.generic]]) -> NDArray[np.float32]:
        """Four frames to radians, on this analyzer's backend."""
        checked = checked_frames(frames)
        with self._turn, self.backend.loaded(stained_view(checked[0])):
            self.backend.load_phase(checked)
            return self.backend.phase_rad()

    def estimate_pixel_size_um(self, rgb: NDArray[np.generic]) -> float | None:
        """From the red cells in the middle of the image; None if there are too few."""
        view = stained_view(checked_pixels(rgb))
        with self._turn, self.backend.loaded(view):
            estimate = estimate_scale(self.backend, self._finder, view.shape[1::-1])
        return estimate.pixel_size_um if estimate else None

    def provenance(self) -> result_pb2.Provenance:
        return result_pb2.Provenance(
            software_version=version("smearscope"),
            model_version=self.bundle.version,
            backend=self.backend.name,
            device=self.backend.device,
            time=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    def new_tally(self, specimen_id: str = "") -> Tally:
        """An empty specimen, for this analyzer's fields."""
        return Tally(specimen_id, self.provenance(), self._classifier.blast_suspicion)

    def _describe(
        self, result: FieldResult, found: Detections, size_px: tuple[int, int], has_phase: bool
    ) -> Cells:
        pixel_size_um = result.pixel_size_um
        with result.timed("classify"):
            classified = needs_classifier(found)
            embeddings = np.zeros((0, self._head.weight.shape[1]), np.float32)
            if classified.any():
                embeddings = embed_cells(
                    self.backend, self._classifier, found[classified], pixel_size_um
                )
            answers = name_embeddings(embeddings, self._head, self._classifier.min_confidence)
            rows = np.flatnonzero(classified)
            lymphocyte_types = {}
            if stage := self._lymphocyte_head:
                is_lymphocyte = np.isin(answers.label, _LYMPHOCYTES)
                types = stage.probabilities(embeddings[is_lymphocyte]).argmax(axis=1)
                names = (stage.labels[index] for index in types)
                lymphocyte_types = dict(zip(rows[is_lymphocyte].tolist(), names, strict=True))
        with result.timed("measure"):
            outlines_px, border_px = found.outlines_px, _BORDER_UM / pixel_size_um
            beyond = (outlines_px < border_px) | (outlines_px > np.subtract(size_px, border_px))
            entropy, mean_phase_rad = self.backend.measure(outlines_px).T
            return Cells(
                id_prefix=result.fingerprint,
                names=name_cells(found, classified, answers),
                centres_px=found.centres_px,
                outlines_px=cut_to_field(outlines_px, size_px),
                on_border=np.asarray(beyond.any(axis=(1, 2))),
                area_um2=areas(outlines_px) * np.float32(pixel_size_um**2),
                grey_entropy=entropy,
                mean_phase_rad=mean_phase_rad if has_phase else None,
                embeddings=dict(zip(rows.tolist(), embeddings, strict=True)),
                lymphocyte_types=lymphocyte_types,
            )


def check_pixel_size(pixel_size_um: float | None) -> None:
    if pixel_size_um is not None and not 0.001 <= pixel_size_um <= 100:
        raise InputError(f"the pixel size must be from 0.001 to 100 µm, not {pixel_size_um}")


def _frames_of(field: Field) -> list[Pixels]:
    """The first is the stained image."""
    match dict(field.channels):
        case {"rgb": rgb, **others} if not others:
            return [checked_pixels(np.asarray(rgb))]
        case {"frames": frames, **others} if not others:
            return checked_frames(list(frames))
    raise InputError(f'a field has one channel, "rgb" or "frames", not {list(field.channels)}')
