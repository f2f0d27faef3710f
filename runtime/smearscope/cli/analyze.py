"""`smearscope analyze` and `smearscope phase`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import tifffile
import typer

from smearscope.analysis.analyzer import Analyzer, check_pixel_size
from smearscope.analysis.field import Field, FieldResult, channels_of
from smearscope.cli import options
from smearscope.cli.finishing import finish
from smearscope.cli.inputs import as_text, files_of_fields
from smearscope.cli.remote import connected
from smearscope.cli.terminal import FAILED, fail, plain_errors, progress_bar
from smearscope.errors import InputError
from smearscope.images import decode_image, read_file, read_image, stained_view
from smearscope.records.report import Report
from smearscope.service.messages import analyze_request
from smearscope_device.protocols import PHASE_STEPS
from smearscope_proto.v1 import result_pb2
from smearscope_proto.v1.service_pb2 import AnalyzeRequest

type FieldFiles = tuple[Path, ...]


@plain_errors()
def analyze(
    inputs: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    out: options.Out,
    pixel_size: options.PixelSize = None,
    mode: Annotated[
        Literal["brightfield", "cslim"],
        typer.Option(help="cslim takes the files four at a time, as the frames of one field."),
    ] = "brightfield",
    specimen: options.Specimen = "",
    backend: options.Backend = "auto",
    model: options.Model = None,
    server: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Have `smearscope serve` do the work.")
    ] = None,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
) -> None:
    """Count the cells in images, as one specimen."""
    check_pixel_size(pixel_size)
    if server and (model or backend != "auto"):
        raise InputError("a server uses its own --backend and --model")
    fields = files_of_fields(inputs, PHASE_STEPS if mode == "cslim" else 1)
    analyzer = None if server else Analyzer(backend, model)
    out.mkdir(parents=True, exist_ok=True)
    pictures = Report() if report else None
    with progress_bar() as bar:
        task = bar.add_task("Fields", total=len(fields))
        job = (fields, pixel_size, as_text(specimen), pictures, lambda: bar.advance(task))
        result = _analyze_here(analyzer, *job) if analyzer else _analyze_there(str(server), *job)
    finish(result, pictures, out)


def _analyze_here(
    analyzer: Analyzer,
    fields: Sequence[FieldFiles],
    pixel_size_um: float | None,
    specimen_id: str,
    report: Report | None,
    advance: Callable[[], None],
) -> result_pb2.SpecimenResult:
    tally = analyzer.new_tally(specimen_id)
    for files in fields:
        source = as_text(files[0])
        try:
            channels = channels_of([decode_image(read_file(path)) for path in files])
            result = analyzer.analyze_field(Field(channels, pixel_size_um, source=source))
        except InputError as error:
            result = FieldResult(source, "error", str(error))
        tally.add(result)
        if report:
            report.add(result.view, result.cells, result.pixel_size_um)
        advance()
    return tally.result()


def _analyze_there(
    server: str,
    fields: Sequence[FieldFiles],
    pixel_size_um: float | None,
    specimen_id: str,
    report: Report | None,
    advance: Callable[[], None],
) -> result_pb2.SpecimenResult:
    def requests() -> Iterator[AnalyzeRequest]:
        for files in fields:
            source = as_text(files[0])
            try:
                yield analyze_request(
                    list(map(read_file, files)), pixel_size_um, source, specimen_id
                )
            except InputError as error:
                yield AnalyzeRequest(specimen_id=specimen_id, source=source, read_error=str(error))

    answered = iter(fields)

    def on_field(field: result_pb2.FieldResult) -> None:
        path = next(answered)[0]
        if report:
            view = None if field.status == "error" else stained_view(read_image(path))
            report.add(view, field.cells, field.pixel_size_um)
        advance()

    with connected(server) as client:
        return client.analyze_specimen(requests(), on_field)


@plain_errors()
def phase(
    frames: Annotated[
        tuple[Path, Path, Path, Path],
        typer.Argument(metavar="F0 F1 F2 F3", help="The frames, in step order."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.tif", dir_okay=False)],
    backend: options.Backend = "auto",
) -> None:
    """Turn four frames into float32 radians, with the background at zero."""
    if out.resolve() in [path.resolve() for path in frames]:
        raise InputError(f"{out} is one of the frames")
    try:
        images = [read_image(path) for path in frames]
    except InputError as error:
        raise fail(str(error), FAILED) from error
    phase_rad = Analyzer(backend).recover_phase(images)
    out.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(out, phase_rad)
