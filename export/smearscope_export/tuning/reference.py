"""The reference cells that a bundle keeps, so that adapting it forgets no class."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from smearscope_export.data.labelling import allowed_classes
from smearscope_export.evaluation.answers import Answer


@dataclass(frozen=True)
class ReferenceCells:
    """Adapting fits the cells that are not `held_apart`, and checks blasts on those that are."""

    embeddings: NDArray[np.float32]
    labels: NDArray[np.str_]
    allowed: NDArray[np.bool_]
    held_apart: NDArray[np.bool_]

    @classmethod
    def of(cls, fitted: Sequence[Answer], held_apart: Sequence[Answer]) -> Self:
        answers = [*fitted, *held_apart]
        return cls(
            np.array([answer.embedding for answer in answers], np.float32),
            np.array([answer.truth for answer in answers]),
            np.array([allowed_classes(answer.source, answer.truth) for answer in answers]),
            np.arange(len(answers)) >= len(fitted),
        )

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **{**vars(self), "embeddings": np.float16(self.embeddings)})
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data)) as arrays:
            return cls(**{**arrays, "embeddings": arrays["embeddings"].astype(np.float32)})
