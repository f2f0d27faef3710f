"""Image files and arrays, to checked pixels."""

import io
import math
import struct
from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from smearscope.errors import InputError
from smearscope_device.protocols import Pixels

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 2**31

# Some of these cannot be read. They are listed so that a folder's photographs are never passed
# over in silence.
_SUFFIXES = (
    *(".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
    *(".avif", ".dng", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".ndpi", ".svs"),
)
_MOST_PHASE_RAD = 30
_MOST_PLANES = 4
_FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")
# Pillow's own, lower limit gives way to MAX_PIXELS.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def is_stack(path: Path) -> bool:
    """Whether it is a TIFF of several pages or planes. A file that cannot be read is not."""
    try:
        with tifffile.TiffFile(path) as tiff:
            return len(tiff.pages) > 1 or tiff.series[0].axes not in ("YX", "YXS")
    except (OSError, ValueError, IndexError, struct.error):
        return False


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than {MAX_FILE_BYTES // 2**30} GiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from error


def read_image(path: Path) -> Pixels:
    try:
        return decode_image(read_file(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def decode_image(data: bytes) -> Pixels:
    """Upright mono or RGB pixels, at the file's own depth."""
    first, *others = decode_images(data)
    if others:
        raise InputError(f"the TIFF holds {1 + len(others)} images, where one was expected")
    return checked_pixels(first)


def decode_images(data: bytes) -> list[NDArray[np.generic]]:
    """The image in a file, or each one in a TIFF stack."""
    try:
        return _decode_tiff(data) if data[:2] in (b"II", b"MM") else [_decode(data)]
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"not an image in one of the formats {', '.join(_FORMATS)}") from error
    except Exception as error:  # Each decoder fails in its own way on damaged bytes.
        raise InputError(f"cannot decode the image: {error}") from error


def _decode_tiff(data: bytes) -> list[NDArray[np.generic]]:
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        _check_size(page.imagewidth, page.imagelength)
        if (
            count := sum(series.size // series.keyframe.size for series in tiff.series)
        ) > _MOST_PLANES:
            raise InputError(f"the TIFF holds {count} images: save each field in a file of its own")
        for each in tiff.pages:
            if max(np.add(each.dataoffsets, each.databytecounts)) > len(data):
                raise InputError("the TIFF is truncated")
        if count == 1 and page.bitspersample <= 8 and page.axes != "SYX":
            return [_decode(data)]
        if page.photometric not in (1, 2) or page.tags.valueof("Orientation", 1) != 1:
            raise InputError("a deep or stacked TIFF must be upright, and grey or RGB")
        stacks = (series.asarray().reshape(-1, *page.shape) for series in tiff.series)
        return [
            np.moveaxis(image, 0, -1) if page.axes == "SYX" else image
            for stack in stacks
            for image in stack
        ]


def _decode(data: bytes) -> NDArray[np.generic]:
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        _check_size(*image.size)
        # Pillow keeps only 8 bits of a colour sample.
        if image.format == "PNG":
            image.verify()
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
            if (decoded := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
                raise InputError("cannot decode the image: the PNG is damaged")
            return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB) if decoded.ndim == 3 else decoded
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _check_size(width_px: int, height_px: int) -> None:
    if not 0 < width_px * height_px <= MAX_PIXELS:
        raise InputError(
            f"the image is {width_px} × {height_px}: it must have from 1 to {MAX_PIXELS:,} pixels"
        )


def checked_pixels(array: NDArray[np.generic]) -> Pixels:
    """Contiguous mono or RGB, without alpha."""
    pixels = np.asarray(array)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"pixels must be 8-bit or 16-bit unsigned integers, not {pixels.dtype}")
    if pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4):
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    elif pixels.ndim != 2:
        raise InputError(f"an image is height × width, or that × RGB, not {pixels.shape}")
    _check_size(pixels.shape[1], pixels.shape[0])
    return np.ascontiguousarray(pixels)


def sparse_sample[T: np.generic](pixels: NDArray[T], count: int) -> NDArray[T]:
    """An even grid of at least `count` pixels, or all of them."""
    stride = max(math.isqrt(pixels.shape[0] * pixels.shape[1] // count), 1)
    return pixels[::stride, ::stride]


def checked_phase(array: NDArray[np.generic]) -> NDArray[np.float32]:
    if array.dtype.kind != "f" or array.ndim != 2:
        raise InputError(
            f"phase is one channel of floating-point radians, not {array.shape} {array.dtype}"
        )
    _check_size(array.shape[1], array.shape[0])
    phase_rad = np.ascontiguousarray(array, np.float32)
    if not -_MOST_PHASE_RAD < phase_rad.min() <= phase_rad.max() < _MOST_PHASE_RAD:
        raise InputError(
            f"the phase runs from {phase_rad.min():g} to {phase_rad.max():g}: "
            "it must be finite, and in radians"
        )
    return phase_rad


def eight_bit(pixels: Pixels) -> NDArray[np.uint8]:
    """Cameras store 10, 12 or 14 bits in 16, so the depth is read from the values."""
    if pixels.dtype == np.uint8:
        return np.asarray(pixels, np.uint8)
    brightest = int(np.percentile(sparse_sample(pixels, 50_000), 99.99))
    scale = 255 / (2 ** max(brightest.bit_length(), 8) - 1)
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=scale), np.uint8)


def stained_view(pixels: Pixels) -> NDArray[np.uint8]:
    """8-bit RGB."""
    view = eight_bit(pixels)
    return np.asarray(cv2.cvtColor(view, cv2.COLOR_GRAY2RGB), np.uint8) if view.ndim == 2 else view
