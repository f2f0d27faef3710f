"""Opens the devices that a microscope's file names. A driver's library is imported only here."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from smearscope.analysis.analyzer import Analyzer
from smearscope.errors import InputError
from smearscope.scanning.calibrating.store import CalibrationStore
from smearscope.scanning.config import Config, read_config
from smearscope.scanning.simulation import configured_simulator
from smearscope_device.drivers.gstreamer import GstreamerCamera, jetson_source
from smearscope_device.drivers.slm_display import DisplaySlm
from smearscope_device.drivers.v4l2 import V4l2Camera
from smearscope_device.microscope import Devices, Microscope
from smearscope_device.motion import Focus, Stage
from smearscope_device.protocols import TDR_CHANNELS, Camera, Slm

if TYPE_CHECKING:
    from smearscope_device.drivers.gcode import GcodeBoard
    from smearscope_device.drivers.micromanager import MicroManager

_EXTRAS = {"serial": "gcode", "pypylon": "pylon", "pymmcore_plus": "micro-manager"}
_NOT_OF_THE_PICTURE = {"device", "latency_ms", "trigger", "slide", "pixel_size_um"}


class Rig:
    """Reads and checks the file. Devices are opened afresh for each scan or calibration."""

    def __init__(self, path: Path, analyzer: Analyzer) -> None:
        self.config, self._folder, self._analyzer = read_config(path), path.parent, analyzer
        camera = self.config.camera.model_dump(exclude=_NOT_OF_THE_PICTURE, exclude_none=True)
        self.calibrations = CalibrationStore(
            self._folder / (self.config.calibrations or f"{path.stem}.calibrations"),
            ", ".join(f"{key} {value}" for key, value in camera.items()),
        )

    @property
    def needs_objective(self) -> bool:
        return self.config.camera.driver != "simulator" or self.config.camera.flawed

    @contextmanager
    def devices(self) -> Iterator[Devices]:
        if self.config.camera.driver == "simulator":
            yield self._simulator().devices
            return
        with ExitStack() as opened:
            try:
                devices = _Drivers(self.config, self._folder, opened).devices()
            except ModuleNotFoundError as error:
                if not (extra := _EXTRAS.get(error.name or "")):
                    raise
                raise InputError(
                    f'{error.name} is missing: in Smearscope\'s folder, pip install ".[{extra}]"'
                ) from error
            yield devices

    @contextmanager
    def microscope(self, objective: str) -> Iterator[Microscope]:
        """`objective` is the one that the operator has seen to be in place."""
        if not objective:
            if self.needs_objective:
                raise InputError(
                    "name the objective that is in place, for each specimen "
                    f"(calibrated: {', '.join(self.calibrations.objectives()) or 'none'})"
                )
            yield self._simulator()
            return
        calibration = self.calibrations.load(objective)
        with self.devices() as devices:
            if (devices.slm is None) != (calibration.steps is None):
                raise InputError("the SLM was added or removed since calibration: calibrate again")
            yield Microscope(devices, calibration)

    def _simulator(self) -> Microscope:
        assert self.config.camera.driver == "simulator"
        return configured_simulator(self.config.camera, self._folder, self._analyzer)


class _Drivers:
    """One board or one Micro-Manager core may serve several devices."""

    def __init__(self, config: Config, folder: Path, opened: ExitStack) -> None:
        self._config, self._folder, self._opened = config, folder, opened

    def devices(self) -> Devices:
        config = self._config
        stage, focus, light, filters = config.stage, config.focus, config.light, config.filters
        return Devices(
            self._camera(),
            time,
            light=self._motor(light.driver, "Shutter") if light else None,
            stage=Stage(self._motor(stage.driver, "XYStage"), (stage.x_um, stage.y_um))
            if stage
            else None,
            focus=Focus(self._motor(focus.driver, "Focus"), focus.z_um, focus.start_um)
            if focus
            else None,
            slm=self._slm(),
            filters=self._core if filters else None,
            fluorescence_ms={"dapi": filters.dapi_exposure_ms, "red": filters.red_exposure_ms}
            if filters
            else {},
        )

    def _camera(self) -> Camera:
        keep, camera = self._opened.enter_context, self._config.camera
        match camera.driver:
            case "v4l2":
                device = self._folder / camera.device
                settings = (camera.size_px, camera.fourcc, camera.latency_ms)
                return keep(closing(V4l2Camera(device, *settings)))
            case "jetson":
                source = jetson_source(camera.sensor_id, camera.size_px, camera.frames_per_s)
                return keep(closing(GstreamerCamera(source, camera.size_px, camera.latency_ms)))
            case "gstreamer":
                source = camera.source
                return keep(closing(GstreamerCamera(source, camera.size_px, camera.latency_ms)))
            case "pylon":
                from smearscope_device.drivers.pylon import PylonCamera

                return keep(
                    closing(PylonCamera(camera.serial, camera.trigger, camera.pixel_format))
                )
        return self._core.require("Camera")

    def _slm(self) -> Slm | None:
        if (slm := self._config.slm) is None:
            return None
        if slm.driver == "display":
            window = DisplaySlm(slm.size_px, slm.corner_px, slm.display)
            return self._opened.enter_context(closing(window))
        return self._core.require("SLM")

    def _motor(self, driver: str, kind: str) -> "GcodeBoard | MicroManager":
        return self._board if driver == "gcode" else self._core.require(kind)

    @cached_property
    def _board(self) -> "GcodeBoard":
        from smearscope_device.drivers.gcode import GcodeBoard, GcodeSettings

        assert self._config.gcode
        board = GcodeBoard(GcodeSettings(**self._config.gcode.model_dump()))
        return self._opened.enter_context(closing(board))

    @cached_property
    def _core(self) -> "MicroManager":
        from smearscope_device.drivers.micromanager import MicroManager, loaded_core

        table, filters = self._config.micro_manager, self._config.filters
        assert table
        adapters = self._folder / table.adapters if table.adapters else None
        core = self._opened.enter_context(loaded_core(self._folder / table.configuration, adapters))
        channels = TDR_CHANNELS if filters else ()
        group = filters.group if filters else ""
        return MicroManager(core, {name: (group, getattr(filters, name)) for name in channels})
