"""A set of open devices, and the calibration that makes a microscope of them."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from smearscope_device.calibration import Calibration
from smearscope_device.motion import Focus, Stage
from smearscope_device.protocols import Camera, Clock, DeviceError, FilterWheel, Light, Slm

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Devices:
    """With no stage it is driven by hand. An SLM makes it a cSLIM, and filters a TDR microscope.

    `unvalidated` says why its results are not for patient use, or is empty.
    """

    camera: Camera
    clock: Clock
    light: Light | None = None
    stage: Stage | None = None
    focus: Focus | None = None
    slm: Slm | None = None
    filters: FilterWheel | None = None
    fluorescence_ms: Mapping[str, float] = field(default_factory=dict)
    unvalidated: str = ""

    @property
    def mode(self) -> Literal["brightfield", "cslim", "tdr"]:
        return "cslim" if self.slm else "tdr" if self.filters else "brightfield"

    @contextmanager
    def lit(self) -> Iterator[None]:
        """The lamp goes off however the block ends."""
        try:
            if self.light:
                self.light.switch(True)
            yield
        finally:
            try:
                if self.light:
                    self.light.switch(False)
            except DeviceError as error:  # It must not hide the fault that ended the block.
                _log.error("Switch the lamp off by hand: %s", error)


@dataclass(frozen=True)
class Microscope:
    devices: Devices
    calibration: Calibration
