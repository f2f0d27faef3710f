"""The TOML file that says which microscope is attached."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from smearscope.analysis.analyzer import Analyzer
from smearscope.errors import InputError, invalid_file
from smearscope.images import read_image, stained_view
from smearscope.scanning.demo import demo_slide
from smearscope_device.protocols import Microscope
from smearscope_device.simulator.microscope import simulated_microscope
from smearscope_device.simulator.smear import slide_from_image


class CameraConfig(BaseModel, extra="forbid", strict=True):
    # No default: a missing camera must never turn into the simulator.
    driver: Literal["simulator"]
    slide: str | None = None
    pixel_size_um: float | None = Field(None, ge=0.001, le=100)


class Config(BaseModel, extra="forbid"):
    camera: CameraConfig


def configured_microscope(path: Path, analyzer: Analyzer) -> Microscope:
    try:
        camera = Config.model_validate(tomllib.loads(path.read_text("utf-8-sig"))).camera
    except ValidationError as error:
        raise invalid_file(path, error) from error
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {error}") from error
    if camera.slide is not None:
        return microscope_over_image(path.parent / camera.slide, camera.pixel_size_um, analyzer)
    if camera.pixel_size_um is not None:
        raise InputError(
            f"{path}: camera.pixel_size_um: it belongs to camera.slide, which is unset"
        )
    return simulated_microscope(demo_slide())


def microscope_over_image(
    path: Path, pixel_size_um: float | None, analyzer: Analyzer
) -> Microscope:
    rgb = stained_view(read_image(path))
    if (size_um := pixel_size_um or analyzer.estimate_pixel_size_um(rgb)) is None:
        raise InputError(f"{path}: too few red cells to estimate the pixel size; give it")
    microscope = simulated_microscope(slide_from_image(rgb, size_um))
    return microscope if pixel_size_um else replace(microscope, pixel_size_source="estimated")
