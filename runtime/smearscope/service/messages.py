"""Images on the wire, both ways."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.field import Field, channels_of
from smearscope.errors import InputError
from smearscope.images import checked_pixels, decode_image
from smearscope_device.protocols import PHASE_STEPS, Pixels
from smearscope_proto.v1 import service_pb2

# Four 16-bit 2048 × 2048 colour frames are 96 MiB.
MAX_REQUEST_BYTES = 256 * 2**20
_MAX_TEXT_CHARACTERS = 4096

type ImageContent = bytes | NDArray[np.generic]


def analyze_request(
    images: Sequence[ImageContent],
    pixel_size_um: float | None = None,
    source: str = "",
    specimen_id: str = "",
) -> service_pb2.AnalyzeRequest:
    """Each image is an array, or the bytes of an image file."""
    request = service_pb2.AnalyzeRequest(
        specimen_id=specimen_id, source=source, pixel_size_um=pixel_size_um
    )
    contents = [each if isinstance(each, bytes) else checked_pixels(each) for each in images]
    if sum(memoryview(each).nbytes for each in contents) > MAX_REQUEST_BYTES - 2**16:
        raise InputError(f"a field sent to a server must be under {MAX_REQUEST_BYTES >> 20} MiB")
    for content in contents:
        image = request.images.add()
        if isinstance(content, bytes):
            image.encoded = content
        else:
            raw = image.raw
            raw.height_px, raw.width_px, raw.channels = np.atleast_3d(content).shape
            raw.bits, raw.pixels = 8 * content.itemsize, content.tobytes()
    return request


def checked_text(text: str, name: str) -> str:
    if len(text) > _MAX_TEXT_CHARACTERS:
        raise InputError(f"{name} is longer than {_MAX_TEXT_CHARACTERS} characters")
    return text


def field_of(request: service_pb2.AnalyzeRequest) -> Field:
    if request.read_error:
        raise InputError(checked_text(request.read_error, "read_error"))
    if len(request.images) not in (1, PHASE_STEPS):
        raise InputError(f"a field is 1 image or {PHASE_STEPS} frames, not {len(request.images)}")
    position = request.position
    return Field(
        channels_of(
            "brightfield" if len(request.images) == 1 else "cslim",
            [_pixels_of(image) for image in request.images],
        ),
        request.pixel_size_um if request.HasField("pixel_size_um") else None,
        position_um=(position.x_um, position.y_um) if request.HasField("position") else None,
        source=checked_text(request.source, "source"),
    )


def _pixels_of(image: service_pb2.Image) -> Pixels:
    if not image.HasField("raw"):
        return decode_image(image.encoded)
    raw, data = image.raw, image.raw.pixels
    shape = (raw.height_px, raw.width_px, raw.channels)
    if raw.bits not in (8, 16) or raw.channels not in (1, 3) or min(shape) < 1:
        raise InputError("a raw image has a width and a height, 1 or 3 channels, and 8 or 16 bits")
    if len(data) != (size_bytes := raw.height_px * raw.width_px * raw.channels * raw.bits // 8):
        raise InputError(f"a raw image of that shape has {size_bytes} bytes, not {len(data)}")
    return checked_pixels(np.frombuffer(data, f"<u{raw.bits // 8}").reshape(shape))
