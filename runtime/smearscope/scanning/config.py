"""The TOML file that describes a microscope. docs/hardware.md lists its keys."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    Strict,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from smearscope.errors import InputError


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise PydanticCustomError("span", "Input should be [lowest, highest]")
    return span


type _Pair[T] = Annotated[tuple[T, T], Strict(False)]
type _Side = Annotated[int, Field(strict=True, ge=32, le=20_000)]
type _Limits = Annotated[_Pair[Annotated[float, Strict()]], AfterValidator(_rising)]
type _Command = Annotated[str, Field(pattern=r"^[ -~]+$")]


class _Table(BaseModel, extra="forbid", strict=True, allow_inf_nan=False):
    pass


class _StreamingCamera(_Table):
    size_px: _Pair[_Side]
    latency_ms: float = Field(150, ge=0, le=2000)


class V4l2Config(_StreamingCamera):
    driver: Literal["v4l2"]
    device: str = "/dev/video0"
    fourcc: str = Field("MJPG", pattern="^[ -~]{4}$")


class JetsonConfig(_StreamingCamera):
    driver: Literal["jetson"]
    sensor_id: int = Field(0, ge=0)
    frames_per_s: int = Field(30, gt=0)


class GstreamerConfig(_StreamingCamera):
    driver: Literal["gstreamer"]
    source: str = Field(min_length=1)


class PylonConfig(_Table):
    driver: Literal["pylon"]
    serial: str | None = None
    trigger: Literal["Software", "Line1", "Line2", "Line3", "Line4"] = "Software"
    pixel_format: str | None = None


class ByMicroManager(_Table):
    driver: Literal["micro-manager"]


class SimulatorConfig(_Table):
    driver: Literal["simulator"]
    mode: Literal["cslim", "brightfield", "tdr", "hand"] = "cslim"
    slide: str | None = None
    pixel_size_um: float | None = Field(None, ge=0.001, le=100)
    flawed: bool = False


class _Motorised(_Table):
    driver: Literal["gcode", "micro-manager"]


class StageConfig(_Motorised):
    x_um: _Limits
    y_um: _Limits


class FocusConfig(_Motorised):
    z_um: _Limits
    start_um: float


class DisplayConfig(_Table):
    driver: Literal["display"]
    size_px: _Pair[_Side]
    corner_px: _Pair[Annotated[int, Field(strict=True, ge=0)]]
    display: str = ""


class FiltersConfig(ByMicroManager):
    group: str
    transmission: str
    dapi: str
    red: str
    dapi_exposure_ms: float = Field(gt=0, le=10_000)
    red_exposure_ms: float = Field(gt=0, le=10_000)


class GcodeConfig(_Table):
    port: str
    firmware: Literal["grbl", "marlin"]
    home: list[_Command] = Field(min_length=1)
    baud: int = Field(115_200, gt=0)
    feed_mm_min: float = Field(300, gt=0)
    settle_ms: float = Field(50, ge=0, le=10_000)
    boot_s: float = Field(2.5, ge=0, le=60)
    timeout_s: float = Field(5, gt=0)
    lamp_on: _Command = "M8"
    lamp_off: _Command = "M9"


class MicroManagerConfig(_Table):
    configuration: str
    adapters: str | None = None


class Config(_Table):
    # No default: a missing camera must never turn into the simulator.
    camera: (
        V4l2Config | JetsonConfig | GstreamerConfig | PylonConfig | ByMicroManager | SimulatorConfig
    ) = Field(discriminator="driver")
    stage: StageConfig | None = None
    focus: FocusConfig | None = None
    light: _Motorised | None = None
    slm: DisplayConfig | ByMicroManager | None = Field(None, discriminator="driver")
    filters: FiltersConfig | None = None
    gcode: GcodeConfig | None = None
    micro_manager: MicroManagerConfig | None = None
    calibrations: str | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        parts = {name: part for name, part in self if hasattr(part, "driver")}
        for name, part in parts.items():
            table = part.driver.replace("-", "_")
            if table in ("gcode", "micro_manager") and not getattr(self, table):
                raise ValueError(f"{table}: this table is required, because {name} uses it")
            if name != "camera" and self.camera.driver == "simulator":
                raise ValueError(f"{name}: the simulator has its own devices; use camera.mode")
            if name in ("focus", "slm", "filters") and not self.stage:
                raise ValueError(f"stage: this table is required, because there is a [{name}]")
        if self.slm and self.filters:
            raise ValueError("filters: a microscope has an [slm] or [filters], not both")
        if self.focus and not self.focus.z_um[0] <= self.focus.start_um <= self.focus.z_um[1]:
            raise ValueError("focus.start_um: it should lie within focus.z_um")
        if self.camera.driver == "simulator":
            if self.camera.pixel_size_um and not self.camera.slide:
                raise ValueError("camera.pixel_size_um: it belongs to camera.slide, which is unset")
            if self.camera.mode == "tdr" and self.camera.slide:
                raise ValueError("camera.slide: an image has no fluorescence for the mode 'tdr'")
            if self.camera.mode == "hand" and self.camera.flawed:
                raise ValueError("camera.flawed: it should be false in the mode 'hand'")
        return self


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(_explained, error.errors()))}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: it should be saved as UTF-8") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {error}") from error


def _explained(error: ErrorDetails) -> str:
    """The key as the file has it: pydantic puts the chosen driver into the path."""
    place, message = list(error["loc"]), error["msg"]
    if not place:
        return message.removeprefix("Value error, ")
    if place[0] in ("camera", "slm"):
        del place[1:2]
    if error["type"].startswith("union_tag"):
        place.append("driver")
        choices = error.get("ctx", {}).get("expected_tags")
        message = f"Input should be one of {choices}" if choices else "Field required"
    elif error["type"] == "extra_forbidden":
        message = "there is no such key; docs/hardware.md lists them"
    elif error["type"] in ("tuple_type", "too_long"):
        message = "Input should be a list of two numbers"
    return f"{'.'.join(map(str, place))}: {message}"
