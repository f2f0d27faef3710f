import re
from pathlib import Path

import pytest

from smearscope.errors import InputError
from smearscope.scanning.config import read_config

EXAMPLES = Path(__file__).parents[3] / "deploy" / "microscopes"
JETSON = (EXAMPLES / "jetson-cslim.toml").read_text()


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_an_example_reads_the_same_as_notepad_saves_it(example, tmp_path):
    (saved := tmp_path / "rig.toml").write_text(example.read_text(), "utf-8-sig", newline="\r\n")
    assert read_config(saved) == read_config(example)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"jetson"', '"webcam"', "camera.driver: Input should be one of 'v4l2', 'jetson'"),
        ('driver = "jetson"', "", "camera.driver: Field required"),
        ("sensor_id = 0", "sensor = 0", "camera.sensor: there is no such key"),
        ("sensor_id = 0", 'sensor_id = "0"', "camera.sensor_id: Input should be a valid integer"),
        ("[1920, 0]", '"1920,0"', "slm.corner_px: Input should be a list of two numbers"),
        ("[-4100, -3900]", "[-3900, -4100]", "focus.z_um: Input should be [lowest, highest]"),
        ("[-4100, -3900]", "[-4100, inf]", "focus.z_um.1: Input should be a finite number"),
        ("start_um = -4000", "start_um = 0", "focus.start_um: it should lie within focus.z_um"),
        ("y_um = [-22000, -6000]", "", "stage.y_um: Field required"),
        ('[light]\ndriver = "gcode"', '[light]\ndriver = "micro-manager"', "micro_manager: this"),
        ('"grbl"', "grbl", "line 32"),
    ],
)
def test_a_mistake_names_the_key_and_what_it_should_be(tmp_path, right, wrong, message):
    (tmp_path / "rig.toml").write_text(JETSON.replace(right, wrong))
    with pytest.raises(InputError, match=re.escape(message)):
        read_config(tmp_path / "rig.toml")
