import cv2
import numpy as np
import pytest

from smearscope import InputError
from smearscope.optics.phase import recover_phase
from smearscope_device.simulator.optics import complex_field, simulate_frames

SIDE_PX, PITCH_PX = 384, 48


def discs(cover, dome):
    """A lattice of cells: their thickness from 0 to 1, and where they are."""
    axis = (np.arange(SIDE_PX) % PITCH_PX - PITCH_PX / 2 + 0.5) / (
        PITCH_PX * np.sqrt(cover / np.pi)
    )
    inside = np.clip(1 - axis**2 - axis[:, None] ** 2, 0, 1)
    return (np.sqrt(inside) if dome else 1.0 * (inside > 0)), inside > 0


def rms(error):
    return np.sqrt(np.mean(error**2))


@pytest.mark.parametrize("dome", [False, True])
@pytest.mark.parametrize("cover", [0.02, 0.25, 0.45])
@pytest.mark.parametrize("peak_rad", [0.4, 1.0, 1.65, 2.3])
@pytest.mark.parametrize(
    ("stain", "bits"), [(None, 8), (None, 16), ((0.3, 0.9, 0.4), 8), ((0.3, 0.9, 0.4), 16)]
)
def test_simulated_phase_is_recovered(stain, bits, peak_rad, cover, dome):
    thickness, in_cells = discs(cover, dome)
    transmittance = np.exp(-thickness[..., None] * stain) if stain else np.ones_like(thickness)
    field = complex_field(transmittance, peak_rad * thickness + 0.7)
    phase_rad = recover_phase(simulate_frames(field, np.random.default_rng(0), bits=bits))
    assert phase_rad.dtype == np.float32
    assert rms((phase_rad - peak_rad * thickness)[in_cells]) < 0.03
    assert abs(phase_rad[~in_cells].mean()) < 0.01


def test_frame_0_is_the_brightfield_image(slide):
    field = complex_field(slide.rgb / 255, slide.phase_rad)
    frame = simulate_frames(field, np.random.default_rng(0), glass_photons=1e12)[0]
    assert np.abs(frame * (slide.rgb.mean() / frame.mean()) - slide.rgb).max() < 0.5


@pytest.mark.parametrize("level", [0, 100])
def test_an_empty_field_has_no_phase(level):
    assert not recover_phase([np.full((40, 50), level, np.uint8)] * 4).any()


def test_real_interferograms_give_a_phase_that_explains_them(data_dir):
    frames = [cv2.imread(data_dir / f"phase/lens_I{n}.jpg", cv2.IMREAD_GRAYSCALE) for n in range(4)]
    _, i1, _, i3 = np.float32(frames)
    phase_rad = recover_phase(frames)
    reversed_rad = recover_phase([frames[0], *frames[:0:-1]])
    assert np.median(np.abs(np.angle(np.exp(1j * (phase_rad + reversed_rad))))) < 0.01
    assert np.corrcoef(np.sin(phase_rad).ravel(), (i3 - i1).ravel())[0, 1] > 0.8


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([np.zeros((8, 8), np.uint8)] * 3, "not 3"),
        ([np.zeros((8, 8), np.uint8)] * 3 + [np.zeros((8, 9), np.uint8)], "must match"),
        ([np.zeros((8, 8), np.float32)] * 4, "float32"),
    ],
)
def test_a_wrong_set_is_refused(frames, cause):
    with pytest.raises(InputError, match=cause):
        recover_phase(frames)
