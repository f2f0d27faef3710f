"""`smearscope scan` and `smearscope demo`."""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from smearscope.analysis.analyzer import Analyzer, check_pixel_size
from smearscope.analysis.differential import FULL_COUNT
from smearscope.cli import options
from smearscope.cli.finishing import finish
from smearscope.cli.inputs import as_text
from smearscope.cli.terminal import plain_errors, progress_bar
from smearscope.errors import InputError
from smearscope.labels import GROUPS
from smearscope.records.report import Report
from smearscope.scanning import scan as scanning
from smearscope.scanning.config import configured_microscope, microscope_over_image
from smearscope.scanning.demo import demo_slide
from smearscope_device.protocols import DeviceError, Microscope
from smearscope_device.simulator.microscope import simulated_microscope


@plain_errors()
def demo(
    out: options.Out = Path("smearscope-demo"),
    backend: options.Backend = "auto",
    model: options.Model = None,
) -> None:
    """Scan a simulated smear, from SLM frames to the report."""
    analyzer, slide = Analyzer(backend, model), demo_slide()
    placed = Counter(cell.label for cell in slide.cells)
    placed["neutrophil"] = sum(placed[label] for label in GROUPS["neutrophil"])
    _run(analyzer, simulated_microscope(slide), "demo", 0, out, placed)


@plain_errors()
def scan(
    out: options.Out,
    config: options.Config = None,
    slide: Annotated[
        Path | None, typer.Option(metavar="IMAGE", help="Put this image on the simulator.")
    ] = None,
    pixel_size: options.PixelSize = None,
    target_cells: Annotated[
        int, typer.Option(min=0, help="White cells to stop at; 0 covers the whole area.")
    ] = FULL_COUNT,
    specimen: options.Specimen = "",
    backend: options.Backend = "auto",
    model: options.Model = None,
) -> None:
    """Scan a slide until enough white cells are counted."""
    check_pixel_size(pixel_size)
    if config and (slide or pixel_size):
        raise InputError("--config cannot go with --slide or --pixel-size")
    analyzer = Analyzer(backend, model)
    if config:
        microscope = configured_microscope(config, analyzer)
    elif slide:
        microscope = microscope_over_image(slide, pixel_size, analyzer)
    else:
        raise InputError("there is no camera: give --config FILE, or --slide IMAGE to simulate one")
    _run(analyzer, microscope, as_text(specimen), target_cells, out)


def _run(
    analyzer: Analyzer,
    microscope: Microscope,
    specimen_id: str,
    target_cells: int,
    out: Path,
    placed: Mapping[str, int] | None = None,
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    tally, report = analyzer.new_tally(specimen_id), Report()
    fields = scanning.scan(microscope, analyzer.analyze_field, tally, target_cells)
    total = len(scanning.field_positions_um(microscope))
    # After a device fault the fields so far are written, with the cause as a flag.
    with progress_bar() as bar, closing(fields), suppress(DeviceError):
        try:
            for field in bar.track(fields, total, description="Fields"):
                report.add(field.view, field.cells, field.pixel_size_um)
        except KeyboardInterrupt:
            tally.stopped_early("it was interrupted")
    finish(tally.result(), report, out, placed)
