import cv2
import numpy as np
import pytest

from smearscope import InputError
from smearscope.optics.matching import match_fields, white_balanced
from tests.support.smears import drawn


def two_cameras(slide, zoom, turn_deg):
    """A tinted colour view of part of the slide, a noisy mono view of all, and the true matrix."""
    to_mono = cv2.getRotationMatrix2D((0, 0), turn_deg, zoom) + np.array(
        [[0, 0, 230.4], [0, 0, 171.7]]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    colour = cv2.warpAffine(slide.rgb, to_mono, (640, 480), flags=flags) * (1, 0.85, 0.6)
    mono = slide.rgb[..., 1] * 0.7 + np.random.default_rng(0).normal(0, 2, slide.rgb.shape[:2])
    return np.uint8(colour), np.uint8(mono), to_mono


@pytest.mark.parametrize(("zoom", "turn_deg"), [(0.96, 0), (0.6, 2.5), (1.1, -4)])
def test_fields_match_to_a_pixel(zoom, turn_deg):
    colour, mono, truth = two_cameras(drawn(1024, 1024, size_um=0.08), zoom, turn_deg)
    corners = np.array([[0, 0, 1], [640, 0, 1], [0, 480, 1], [640, 480, 1]]).T
    assert np.abs((match_fields(colour, mono) - truth) @ corners).max() < 1


def test_other_fields_are_refused():
    colour, _, _ = two_cameras(drawn(1024, 1024, size_um=0.08), 1, 0)
    for mono in (
        drawn(1024, 1024, seed=8, size_um=0.08).rgb[..., 1],
        np.zeros((200, 200), np.uint8),
    ):
        with pytest.raises(InputError, match="match"):
            match_fields(colour, np.ascontiguousarray(mono))


def test_white_balance_makes_glass_neutral(slide):
    balanced = white_balanced(np.uint8(slide.rgb * (1, 0.8, 0.5)))
    assert np.abs(np.percentile(balanced, 90, axis=(0, 1)) - 235).max() <= 2
