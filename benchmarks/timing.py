"""Timing, and the table that a benchmark prints."""

import os
import platform
import time
from collections.abc import Callable, Sequence

import numpy as np


def milliseconds(call: Callable[[], object], repeats: int) -> list[float]:
    """After one call to warm up."""
    call()
    times_ms = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        call()
        times_ms.append(1000 * (time.perf_counter() - started_s))
    return times_ms


def summary(times_ms: Sequence[float]) -> str:
    return f"{np.median(times_ms):.1f} ({np.percentile(times_ms, 99):.1f})"


def print_table(corner: str, columns: dict[str, dict[str, Sequence[float]]]) -> None:
    print(f"\nMedian (99th percentile) in ms; {os.cpu_count()} cores, {platform.machine()}\n")
    print(f"| {corner} | {' | '.join(columns)} |\n|---{'|---:' * len(columns)}|")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        cells = (summary(column[row]) if row in column else "" for column in columns.values())
        print(f"| {row} | {' | '.join(cells)} |")
