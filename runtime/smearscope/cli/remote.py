"""`smearscope serve`, and the commands that call it."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import platformdirs
import typer
from rich.table import Table

from smearscope.analysis.analyzer import Analyzer
from smearscope.cli import options
from smearscope.cli.operating import on_stop_signals
from smearscope.cli.terminal import FAILED, err, fail, out, plain_errors, printable
from smearscope.records.output import as_dict

# gRPC is imported where it is used, so that the other commands start sooner.
if TYPE_CHECKING:
    from smearscope.service.client import Client


@contextmanager
def connected(server: str) -> Iterator["Client"]:
    import grpc

    from smearscope.service.client import Client

    try:
        with Client(server) as client:
            yield client
    except grpc.RpcError as error:
        raise fail(f"{server}: {error.code().name}: {error.details()}", FAILED) from error


@plain_errors()
def serve(
    grpc: Annotated[str, typer.Option(metavar="HOST:PORT")] = options.GRPC_ADDRESS,
    http: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For /metrics.")
    ] = "127.0.0.1:8080",
    data_dir: Annotated[
        Path | None,
        typer.Option(help="Where results are kept.", show_default="the user's data folder"),
    ] = None,
    config: options.Config = None,
    backend: options.Backend = "auto",
    model: options.Model = None,
) -> None:
    """Serve analysis, scans and results over gRPC, with Prometheus metrics."""
    from smearscope.scanning.rig import Rig
    from smearscope.service.server import Addresses, serving

    stop = threading.Event()
    data_dir = data_dir or platformdirs.user_data_path("smearscope")
    with on_stop_signals(stop.set):
        analyzer = Analyzer(backend, model)
        rig = Rig(config, analyzer) if config else None
        with serving(analyzer, Addresses(grpc, http), data_dir, rig) as bound:
            err.print(f"Ready: gRPC at {bound.grpc}, metrics at http://{bound.http}/metrics")
            # Python runs a signal's handler only when this thread wakes.
            while not stop.wait(0.5):
                pass


def results(
    server: Annotated[str, typer.Option(metavar="HOST:PORT")] = options.GRPC_ADDRESS,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List a server's results, newest first."""
    with connected(server) as client:
        stored = list(client.results())
    if as_json:
        typer.echo(json.dumps([as_dict(result) for result in stored]))
        return
    table = Table(box=None)
    for title in ("id", "time", "specimen", "white cells", "flags"):
        table.add_column(title, overflow="fold")
    for result in stored:
        flags = ["unvalidated"] * bool(result.unvalidated) + [flag.name for flag in result.flags]
        table.add_row(
            *(result.id, result.provenance.time, printable(result.specimen_id)),
            *(str(result.differential.denominator), ", ".join(flags)),
        )
    out.print(table)
