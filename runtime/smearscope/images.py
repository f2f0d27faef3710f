"""Image files and arrays, to checked pixels."""

import io
import math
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
_FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")
# Pillow's own, lower limit gives way to MAX_PIXELS.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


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
    try:
        return checked_pixels(_decode(data))
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"not an image in one of the formats {', '.join(_FORMATS)}") from error
    except Exception as error:  # Each decoder fails in its own way on damaged bytes.
        raise InputError(f"cannot decode the image: {error}") from error


def _decode(data: bytes) -> NDArray[np.generic]:
    # Pillow keeps only 8 bits of a colour sample, so deeper files go to other readers.
    if data[:2] in (b"II", b"MM"):
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            page = tiff.pages.first
            if tiff.series[0].size != page.size or len(tiff.series) > 1:
                raise InputError("the TIFF holds several images: save each in a file of its own")
            _check_size(page.imagewidth, page.imagelength)
            if max(np.add(page.dataoffsets, page.databytecounts)) > len(data):
                raise InputError("the TIFF is truncated")
            if page.bitspersample > 8:
                if page.photometric not in (1, 2) or page.tags.valueof("Orientation", 1) != 1:
                    raise InputError("a 16-bit TIFF must be upright, and grey or RGB")
                pixels = page.asarray()
                return np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        _check_size(*image.size)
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


def stained_view(pixels: Pixels) -> NDArray[np.uint8]:
    """8-bit RGB. Cameras store 10, 12 or 14 bits in 16, so the depth is read from the values."""
    view: cv2.typing.MatLike = pixels
    if pixels.dtype == np.uint16:
        brightest = int(np.percentile(sparse_sample(pixels, 10_000), 99.9))
        view = cv2.convertScaleAbs(pixels, alpha=255 / (2 ** max(brightest.bit_length(), 8) - 1))
    return np.asarray(cv2.cvtColor(view, cv2.COLOR_GRAY2RGB) if view.ndim == 2 else view, np.uint8)
