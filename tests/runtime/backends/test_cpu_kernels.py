import cv2
import numpy as np
import pytest
from skimage.measure import grid_points_in_poly

from smearscope.analysis.geometry import radial_outlines
from smearscope.backends.cpu_kernels import measure, resample
from smearscope.backends.protocol import GREY_CHANNEL, PHASE_CHANNEL, Window


@pytest.mark.parametrize(
    ("side", "method"), [(128, cv2.INTER_AREA), (200, cv2.INTER_AREA), (800, cv2.INTER_LINEAR)]
)
def test_resampling_agrees_with_opencv(slide, side, method):
    ours = resample(slide.rgb, Window(0, 0, 512 / side, side, side))
    theirs = cv2.resize(slide.rgb, (side, side), interpolation=method)
    assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_outside_the_view_is_black(slide):
    out = resample(slide.rgb, Window(-20, 500, 2, 20, 20))
    assert out[:6, 10:].all()
    assert not out[6:].any() and not out[:, :10].any()
    assert not resample(slide.rgb, Window(900, 0, 2, 8, 8)).any()


def entropy_by_definition(grey, inside):
    table = np.zeros((256, 256))
    for shift in [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]:
        padded, mask = np.pad(grey, 1), np.pad(inside, 1)
        both = mask & np.roll(mask, shift, (0, 1))
        np.add.at(table, (padded[both], np.roll(padded, shift, (0, 1))[both]), 1)
    shares = table[table > 0] / table.sum()
    return -(shares * np.log(shares)).sum()


@pytest.mark.parametrize("channel", [2, GREY_CHANNEL, PHASE_CHANNEL])
def test_measurements_follow_their_definition(slide, channel):
    rng = np.random.default_rng(0)
    centres = rng.uniform(-5, 517, (12, 2)).astype(np.float32)
    outlines = radial_outlines(centres, rng.uniform(15, 50, (12, 24)).astype(np.float32))
    grey = cv2.cvtColor(slide.rgb, cv2.COLOR_RGB2GRAY)
    plane = {GREY_CHANNEL: grey, PHASE_CHANNEL: np.uint8(slide.phase_rad * 128 / np.pi + 128)}.get(
        channel, slide.rgb[..., 2]
    )
    for outline, (entropy, *means, phase_rad) in zip(
        outlines, measure(slide.rgb, slide.phase_rad, outlines, channel), strict=True
    ):
        inside = grid_points_in_poly(grey.shape, outline[:, ::-1] - 0.5)
        assert entropy == pytest.approx(entropy_by_definition(plane, inside), abs=1e-3)
        assert means == pytest.approx(slide.rgb[inside].mean(axis=0), abs=0.01)
        assert phase_rad == pytest.approx(slide.phase_rad[inside].mean(), abs=1e-3)
