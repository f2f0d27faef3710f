"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from smearscope.backends.choice import BackendName

GRPC_ADDRESS = "127.0.0.1:50051"

Out = Annotated[Path, typer.Option(file_okay=False, help="The folder for the results.")]
PixelSize = Annotated[
    float | None,
    typer.Option(metavar="UM", help="µm a pixel. Left out, it is estimated from the red cells."),
]
Specimen = Annotated[str, typer.Option(metavar="ID", help="The specimen's id.")]
Backend = Annotated[BackendName, typer.Option(help="Where the analysis runs.")]
Model = Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Another model bundle.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The microscope's TOML file.")]
