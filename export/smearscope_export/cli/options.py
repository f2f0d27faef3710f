"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from smearscope.errors import InputError

Data = Annotated[Path, typer.Option(help="The folder of data sets; see docs/training.md.")]
Run = Annotated[Path, typer.Option(file_okay=False, help="The folder for checkpoints.")]
NewBundle = Annotated[Path, typer.Option("--out", metavar="BUNDLE", help="A new folder.")]
Crops = Annotated[
    Path, typer.Argument(exists=True, file_okay=False, help="Crops, as CLASS/PATIENT/image.")
]


def check_unused(folder: Path) -> None:
    """Before the work starts: a bundle is never written over."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use: give a new folder")
