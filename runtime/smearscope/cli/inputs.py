"""From the paths on a command line to the files of each field."""

import os
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from natsort import natsorted

from smearscope.analysis.field import IMAGES_PER_FIELD, Mode
from smearscope.errors import InputError
from smearscope.images import is_image_name, is_stack


def as_text(name: str | Path) -> str:
    """A file name or an argument may hold bytes that are not UTF-8, and a result may not."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def image_files(folder: Path) -> list[Path]:
    """In natural order. Subfolders, which may be other specimens, are left alone."""
    return natsorted(path for path in folder.iterdir() if is_image_name(path) and not path.is_dir())


def files_of_fields(inputs: Sequence[Path], mode: Mode) -> list[tuple[Path, ...]]:
    files = []
    for path in inputs:
        found = image_files(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no image file")
        files += found
    for folder in {path.parent for path in files}:
        # Its fields overlap, and only its record says how, and whether it was simulated.
        if folder.resolve().name == "raw" and (folder / "scan.json").exists():
            raise InputError(f"{folder} is a saved scan: count it with `smearscope scan --replay`")
    count = IMAGES_PER_FIELD[mode]
    if count == 1 or (mode == "tdr" and len(files) == 1) or any(map(is_stack, files)):
        return [(path,) for path in files]
    if len(files) % count:
        raise InputError(f"a {mode} field is a stack or {count} files, and there are {len(files)}")
    return [_in_channel_order(each) if mode == "tdr" else each for each in batched(files, count)]


def _in_channel_order(files: tuple[Path, ...]) -> tuple[Path, ...]:
    """By their names if these tell, as a folder lists DAPI and red before transmission."""
    dapi, red = ([p for p in files if word in p.stem.lower()] for word in ("dapi", "red"))
    if len(dapi) == len(red) == 1 and dapi != red:
        return (*(path for path in files if path not in dapi + red), *dapi, *red)
    return files
