"""A measured figure with its 95% interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smearscope.analysis.differential import share

_RESAMPLES = 300


@dataclass(frozen=True)
class Figure:
    value: float
    low: float
    high: float
    count: int
    is_percent: bool = True

    def __str__(self) -> str:
        if self.is_percent:
            return f"{100 * self.value:.1f}% ({100 * self.low:.1f} – {100 * self.high:.1f})"
        return f"{self.value:.3f} ({self.low:.3f} – {self.high:.3f})"


type Figures = dict[str, Figure]


def proportion(successes: ArrayLike) -> Figure:
    """With the exact interval. Of nothing, it is 0 with the widest interval."""
    outcomes = np.asarray(successes, bool)
    if not outcomes.size:
        return Figure(0, 0, 1, 0)
    exact = share("", int(outcomes.sum()), outcomes.size)
    value = float(outcomes.mean())
    return Figure(value, exact.low_percent / 100, exact.high_percent / 100, outcomes.size)


def bootstrap(
    count: int, statistic: Callable[[NDArray[np.intp]], float], is_percent: bool = True
) -> Figure:
    """`statistic` takes the indices of a resample of `count` things."""
    rng = np.random.default_rng(0)
    values = [statistic(rng.integers(count, size=count)) for _ in range(_RESAMPLES)]
    low, high = np.percentile(values, [2.5, 97.5]).tolist()
    return Figure(float(statistic(np.arange(count))), low, high, count, is_percent)


def mean_recall(truth: NDArray[np.str_], answers: NDArray[np.str_]) -> float:
    return float(np.mean([(answers[truth == name] == name).mean() for name in np.unique(truth)]))


def balanced(truth: Sequence[str], answers: Sequence[str]) -> Figure:
    true, answered = np.array(truth), np.array(answers)
    return bootstrap(len(true), lambda rows: mean_recall(true[rows], answered[rows]))
