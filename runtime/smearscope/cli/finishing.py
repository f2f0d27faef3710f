"""How a command that counts cells ends."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import typer

from smearscope.cli.terminal import FAILED, out, print_result, printable
from smearscope.records.output import REPORT, RESULT, write_outputs
from smearscope.records.report import Report
from smearscope_proto.v1.result_pb2 import SpecimenResult


def finish(
    result: SpecimenResult,
    report: Report | None,
    folder: Path,
    placed: Mapping[str, int] | None = None,
    voters: Sequence[SpecimenResult] = (),
) -> None:
    write_outputs(folder, result, report.html(result) if report else None, voters)
    print_result(result, placed)
    out.print(printable(f"Wrote {folder / (REPORT if report else RESULT)}"))
    is_unread = any(field.status == "error" for field in result.fields)
    is_cut_short = any(flag.name == "stopped_early" for flag in result.flags)
    if is_unread or is_cut_short or not any(result.counts.values()):
        raise typer.Exit(FAILED)
