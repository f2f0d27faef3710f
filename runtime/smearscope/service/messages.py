"""Images on the wire, both ways."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.field import IMAGES_PER_FIELD, Field, FieldResult, Mode, channels_of
from smearscope.errors import InputError
from smearscope.images import checked_phase, checked_pixels, decode_images
from smearscope_device.protocols import PHASE_STEPS
from smearscope_proto.v1 import result_pb2, service_pb2

# Four 16-bit 2048 × 2048 colour frames are 96 MiB.
MAX_REQUEST_BYTES = 256 * 2**20
_DTYPES = {8: "u1", 16: "<u2", 32: "<f4"}
_MAX_TEXT_CHARACTERS = 4096

type ImageContent = bytes | NDArray[np.generic]


def image_message(content: ImageContent) -> service_pb2.Image:
    """Of an array, or of the bytes of an image file."""
    if isinstance(content, bytes):
        return service_pb2.Image(encoded=content)
    pixels = checked_phase(content) if content.dtype.kind == "f" else checked_pixels(content)
    image = service_pb2.Image()
    image.raw.height_px, image.raw.width_px, image.raw.channels = np.atleast_3d(pixels).shape
    image.raw.bits, image.raw.pixels = 8 * pixels.itemsize, pixels.tobytes()
    return image


def analyze_request(images: Sequence[ImageContent], **fields: Any) -> service_pb2.AnalyzeRequest:
    """`fields` are the request's other fields."""
    size_bytes = sum(len(each) if isinstance(each, bytes) else each.nbytes for each in images)
    if size_bytes > MAX_REQUEST_BYTES - 2**16:
        raise InputError(f"a field sent to a server must be under {MAX_REQUEST_BYTES >> 20} MiB")
    return service_pb2.AnalyzeRequest(images=map(image_message, images), **fields)


def checked_text(text: str, name: str) -> str:
    if len(text) > _MAX_TEXT_CHARACTERS:
        raise InputError(f"{name} is longer than {_MAX_TEXT_CHARACTERS} characters")
    return text


def field_of(request: service_pb2.AnalyzeRequest) -> Field:
    if request.read_error:
        raise InputError(checked_text(request.read_error, "read_error"))
    if len(request.images) > PHASE_STEPS:
        raise InputError(f"a field has {PHASE_STEPS} images at most, not {len(request.images)}")
    images = [array for image in request.images for array in arrays_of(image)]
    mode = request.mode or ("cslim" if len(request.images) == PHASE_STEPS else "brightfield")
    if mode not in IMAGES_PER_FIELD:
        raise InputError(f"the mode is one of {', '.join(IMAGES_PER_FIELD)}")
    position = request.position
    return Field(
        channels_of(cast(Mode, mode), images),
        request.pixel_size_um if request.HasField("pixel_size_um") else None,
        position_um=(position.x_um, position.y_um) if request.HasField("position") else None,
        source=checked_text(request.source, "source"),
        in_water_at_nm=request.in_water_at_nm if request.HasField("in_water_at_nm") else None,
    )


def arrays_of(image: service_pb2.Image) -> list[NDArray[Any]]:
    if not image.HasField("raw"):
        return decode_images(image.encoded)
    raw, data = image.raw, image.raw.pixels
    shape = (raw.height_px, raw.width_px, raw.channels)
    if raw.bits not in _DTYPES or raw.channels not in (1, 3) or min(shape) < 1:
        raise InputError("a raw image has a width, a height, 1 or 3 channels, and 8, 16 or 32 bits")
    if len(data) != (size_bytes := math.prod(shape) * raw.bits // 8):
        raise InputError(f"a raw image of that shape has {size_bytes} bytes, not {len(data)}")
    return [
        np.frombuffer(data, _DTYPES[raw.bits]).reshape(shape if raw.channels > 1 else shape[:2])
    ]


def progress_message(
    result: FieldResult, message: result_pb2.FieldResult, want_pictures: bool
) -> service_pb2.AnalyzeProgress:
    progress = service_pb2.AnalyzeProgress(field=message)
    if want_pictures and result.mode != "brightfield":
        for name in ("view", "false_colour"):
            if (picture := getattr(result, name)) is not None:
                getattr(progress, name).CopyFrom(image_message(picture))
    return progress
