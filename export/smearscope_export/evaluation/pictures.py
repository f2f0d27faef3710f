"""Confusion matrices as pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

type Pairs = Sequence[tuple[str, str]]


def draw_confusions(matrices: dict[str, Pairs], path: Path) -> None:
    """Each matrix is a title and its (truth, answer) pairs. Colour is the share of the row."""
    figure = Figure((6.4 * len(matrices), 5.6), layout="constrained")
    for axes, (title, pairs) in zip(
        figure.subplots(1, len(matrices), squeeze=False)[0], matrices.items(), strict=True
    ):
        rows = sorted({truth for truth, _ in pairs})
        columns = rows + sorted({answer for _, answer in pairs} - set(rows))
        counts = np.zeros((len(rows), len(columns)), int)
        for truth, answer in pairs:
            counts[rows.index(truth), columns.index(answer)] += 1
        shares = counts / counts.sum(axis=1, keepdims=True)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in zip(*np.nonzero(counts), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
        axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(rows)), rows, parse_math=False)
        axes.set(title=title, xlabel="Smearscope's label", ylabel="true class")
    figure.savefig(path, dpi=70)
