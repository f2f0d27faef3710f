import math
from dataclasses import replace
from unittest.mock import Mock

import pytest

from smearscope_device.microscope import Devices
from smearscope_device.motion import Focus, Stage
from smearscope_device.protocols import DeviceError


@pytest.mark.parametrize("position_um", [-0.1, 100.1, math.nan, math.inf])
def test_no_drive_is_asked_to_leave_its_limits(position_um):
    drive = Mock()
    stage, focus = Stage(drive, ((0, 100), (0, 100))), Focus(drive, (0, 100), 50)
    for move, target_um in (
        (stage.move_to, (position_um, 5)),
        (stage.move_to, (5, position_um)),
        (focus.move_to, (position_um,)),
    ):
        with pytest.raises(DeviceError, match="outside the limits"):
            move(*target_um)
    assert not drive.mock_calls


def test_a_drive_that_stops_short_has_stalled():
    drive = Mock(move_xy=lambda *_: (20, 5), move_z=lambda _: 3)
    with pytest.raises(DeviceError, match=r"stalled at \(20, 5\)"):
        Stage(drive, ((0, 100), (0, 100))).move_to(50, 5)
    with pytest.raises(DeviceError, match="focus stalled"):
        Focus(drive, (0, 100), 50).move_to(9)


def test_the_lamp_goes_off_and_its_own_failure_hides_no_other(caplog):
    devices = Devices(Mock(), Mock(), light=Mock())
    with pytest.raises(KeyboardInterrupt), devices.lit():
        raise KeyboardInterrupt
    devices.light.switch.assert_called_with(False)

    devices = replace(devices, light=Mock(**{"switch.side_effect": [None, DeviceError("no port")]}))
    with pytest.raises(DeviceError, match="jammed"), devices.lit():
        raise DeviceError("jammed")
    assert "lamp off by hand" in caplog.text
