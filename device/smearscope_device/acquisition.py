"""Takes four frames in step with the SLM, and takes them again if any is in doubt."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from smearscope_device.protocols import PHASE_STEPS, DeviceError, Frame, Microscope

FAULTS = ("dropped", "repeated", "late", "out_of_step")

_ATTEMPTS = 8
_FRAME_TIMEOUT_S = 1.0
# I0 + I2 = I1 + I3 in a true set. With one frame at the wrong step, the imbalance is about as
# large as the modulation.
_MOST_IMBALANCE = 0.3


@dataclass(frozen=True)
class TaggedFrame:
    frame: Frame
    slm_step: int


def acquire_frame_set(
    microscope: Microscope, on_fault: Callable[[str], None] = lambda fault: None
) -> list[TaggedFrame]:
    """One frame for each SLM step, in order. `on_fault` hears of each set that is thrown away."""
    for _ in range(_ATTEMPTS):
        outcome = _attempt(microscope)
        if not isinstance(outcome, str):
            return outcome
        on_fault(outcome)
        microscope.camera.flush()
    raise DeviceError(
        f"no whole frame set in {_ATTEMPTS} attempts; the last had a frame that was "
        f"{str(outcome).replace('_', ' ')}"
    )


def _attempt(microscope: Microscope) -> list[TaggedFrame] | str:
    tagged: list[TaggedFrame] = []
    for step in range(PHASE_STEPS):
        microscope.slm.show(step)
        microscope.clock.sleep(microscope.slm.settle_s)
        settled_at_s = microscope.clock.monotonic()
        frame = microscope.camera.capture(_FRAME_TIMEOUT_S)
        if frame is None:
            return "dropped"
        if tagged and frame.sequence == tagged[-1].frame.sequence:
            return "repeated"
        if frame.exposed_at_s < settled_at_s:
            return "late"
        if tagged and frame.sequence != tagged[-1].frame.sequence + 1:
            return "dropped"
        tagged.append(TaggedFrame(frame, step))
    return tagged if _is_balanced(tagged) else "out_of_step"


def _is_balanced(tagged: list[TaggedFrame]) -> bool:
    """Catches what timestamps cannot, such as old pixels under a new number."""
    i0, i1, i2, i3 = (
        cv2.blur(each.frame.pixels[::2, ::2].astype(np.float32), (4, 4))[::4, ::4]
        for each in tagged
    )
    imbalance = np.mean((i0 - i1 + i2 - i3) ** 2)
    modulation = np.mean((i0 - i2) ** 2 + (i3 - i1) ** 2)
    # Bare glass scatters nothing, so there the imbalance is judged against the noise.
    noise = np.mean(np.diff(tagged[0].frame.pixels[::8].astype(np.float32), axis=1) ** 2) / 4
    return bool(imbalance <= _MOST_IMBALANCE**2 * modulation + noise)
