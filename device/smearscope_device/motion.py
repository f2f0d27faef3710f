"""Every move goes through here, so that no driver is asked to leave its limits."""

import math
from dataclasses import dataclass

from smearscope_device.protocols import DeviceError, Point, XyDrive, ZDrive

type Span = tuple[float, float]

_XY_TOLERANCE_UM = 5.0
_Z_TOLERANCE_UM = 1.0


@dataclass(frozen=True)
class Stage:
    drive: XyDrive
    limits_um: tuple[Span, Span]

    @property
    def middle_um(self) -> Point:
        return sum(self.limits_um[0]) / 2, sum(self.limits_um[1]) / 2

    def nearest_um(self, x_um: float, y_um: float) -> Point:
        return clamp(x_um, self.limits_um[0]), clamp(y_um, self.limits_um[1])

    def move_to(self, x_um: float, y_um: float) -> Point:
        """Returns the position reached. A stalled stage is not asked again: it may be jammed."""
        _check("x", x_um, self.limits_um[0])
        _check("y", y_um, self.limits_um[1])
        reached_um = self.drive.move_xy(x_um, y_um)
        if not math.dist(reached_um, (x_um, y_um)) <= _XY_TOLERANCE_UM:
            raise DeviceError(
                f"the stage stalled at ({reached_um[0]:.0f}, {reached_um[1]:.0f}) µm "
                f"on its way to ({x_um:.0f}, {y_um:.0f})"
            )
        return reached_um


@dataclass(frozen=True)
class Focus:
    """`limits_um` keep the objective off the slide. A smear is usually sharp near `start_um`."""

    drive: ZDrive
    limits_um: Span
    start_um: float

    def move_to(self, z_um: float) -> None:
        _check("z", z_um, self.limits_um)
        reached_um = self.drive.move_z(z_um)
        if not abs(reached_um - z_um) <= _Z_TOLERANCE_UM:
            raise DeviceError(f"the focus stalled at {reached_um:.1f} µm on its way to {z_um:.1f}")


def clamp(value: float, span: Span) -> float:
    return float(min(max(value, span[0]), span[1]))


def _check(axis: str, position_um: float, limits_um: Span) -> None:
    if not limits_um[0] <= position_um <= limits_um[1]:
        raise DeviceError(
            f"{axis} = {position_um:g} µm is outside the limits, "
            f"{limits_um[0]:g} to {limits_um[1]:g} µm"
        )
