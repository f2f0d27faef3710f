"""From the paths on a command line to the files of each field."""

import os
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from natsort import natsorted

from smearscope.errors import InputError
from smearscope.images import is_image_name


def as_text(name: str | Path) -> str:
    """A file name or an argument may hold bytes that are not UTF-8, and a result may not."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def image_files(folder: Path) -> list[Path]:
    """In natural order. Subfolders, which may be other specimens, are left alone."""
    return natsorted(path for path in folder.iterdir() if is_image_name(path) and not path.is_dir())


def files_of_fields(inputs: Sequence[Path], files_per_field: int) -> list[tuple[Path, ...]]:
    files = []
    for path in inputs:
        found = image_files(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no image file")
        files += found
    if len(files) % files_per_field:
        raise InputError(f"frames come in sets of {files_per_field}, and there are {len(files)}")
    return list(batched(files, files_per_field))
