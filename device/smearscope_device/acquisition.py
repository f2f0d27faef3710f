"""Takes the images of one field, and takes them again if any is in doubt."""

from collections.abc import Callable, Sequence

import numpy as np

from smearscope_device.frames import FrameFault, FrameSource, sampled
from smearscope_device.microscope import Microscope
from smearscope_device.protocols import PHASE_STEPS, TDR_CHANNELS, DeviceError, Pixels

FAULTS = ("dropped", "repeated", "late", "out_of_step", "flickering")

_MOST_IMBALANCE = 0.03
_MOST_FLICKER = 0.04
_MOST_SLOWING = 8


class SetUpChanged(DeviceError):
    """The scale or the resolution is not the calibrated one, so the count must pause."""


class Acquirer:
    """Works at the calibrated exposure. `on_fault` hears of each attempt that is thrown away."""

    def __init__(
        self, microscope: Microscope, on_fault: Callable[[str], None] = lambda fault: None
    ) -> None:
        self._devices, self._calibration = microscope.devices, microscope.calibration
        self.frames = FrameSource(self._devices.camera, self._devices.clock, on_fault)
        self._patterns = []
        if (slm := self._devices.slm) and (steps := self._calibration.steps):
            self._patterns = [steps.ring.pattern(slm.size_px, grey) for grey in steps.greys]
        self._step, self._shown_at_s, self._channel = -1, 0.0, ""
        self.rest()

    def rest(self) -> None:
        """Returns to plain transmitted light. The SLM then settles while the stage moves."""
        self._select(TDR_CHANNELS[0])
        self._show(0)

    def preview(self) -> Pixels:
        """One corrected frame in transmitted light."""
        return self._calibration.corrected(self.frames.retrying(lambda _: self._take(0, 1)))

    def images(self) -> list[Pixels]:
        """Four frames in step order, or the TDR channels, or one frame. None is corrected yet."""
        if self._patterns:
            images = self.frames.retrying(self._frame_set)
        else:
            images = []
            for channel in TDR_CHANNELS[: len(TDR_CHANNELS) if self._devices.filters else 1]:
                self._select(channel)
                images.append(self.checked(self.frames.fresh()))
        self.rest()
        return images

    def checked(self, pixels: Pixels) -> Pixels:
        size_px, wanted_px = pixels.shape[1::-1], self._calibration.field_size_px
        if size_px != wanted_px:
            raise SetUpChanged(
                f"the camera's resolution is {size_px[0]} × {size_px[1]}, and it was calibrated "
                f"at {wanted_px[0]} × {wanted_px[1]}"
            )
        if (flat := self._calibration.flat) and flat.dark.shape != pixels.shape:
            raise SetUpChanged("the camera has changed between grey and colour since calibration")
        return pixels

    def _frame_set(self, failures: int) -> list[Pixels]:
        # Liquid crystal slows in the cold, so each new attempt gives it longer.
        slowing = min(2**failures, _MOST_SLOWING)
        frames = [self._take(step, slowing) for step in range(PHASE_STEPS)]
        flat, steps = self._calibration.flat, self._calibration.steps
        flicker, imbalance = disagreement(frames, flat.gamma if flat else 1)
        if flicker > _MOST_FLICKER:
            raise FrameFault("flickering")
        if imbalance > _MOST_IMBALANCE + (steps.imbalance if steps else 0):
            raise FrameFault("out_of_step")
        return frames

    def _take(self, step: int, slowing: int) -> Pixels:
        self._show(step)
        settle_s = self._calibration.steps.settle_s if self._calibration.steps else 0
        settled_at_s = self._shown_at_s + settle_s * slowing
        return self.checked(self.frames.take(settled_at_s, is_in_set=bool(self._patterns)))

    def _show(self, step: int) -> None:
        if self._devices.slm and step != self._step:
            self._devices.slm.show(self._patterns[step])
            self._step, self._shown_at_s = step, self._devices.clock.monotonic()

    def _select(self, channel: str) -> None:
        if channel == self._channel:
            return
        if self._devices.filters:
            self._devices.filters.select(channel)
        exposure_ms = self._devices.fluorescence_ms.get(channel, self._calibration.exposure_ms)
        taken_ms = self.frames.lock_exposure(exposure_ms)
        if abs(taken_ms - exposure_ms) > 0.05 * exposure_ms:
            raise DeviceError(f"the camera exposes for {taken_ms:g} ms, not {exposure_ms:g}")
        self._channel = channel


def disagreement(frames: Sequence[Pixels], gamma: float) -> tuple[float, float]:
    """Catches what timestamps cannot. Both figures are zero for a true set.

    An SLM moves light about and takes none away, so the frames are equally bright: the first
    figure is their spread. And I0 + I2 = I1 + I3 at each pixel. A frame at the wrong step or place
    leaves a remainder that looks like I0 − I2 or I3 − I1, as noise does not: the second figure is
    the size of that likeness, as a share of the modulation.
    """
    light = np.array([sampled(frame) for frame in frames]) ** np.float32(gamma)
    means = light.mean(axis=1, keepdims=True)
    i0, i1, i2, i3 = (light / np.maximum(means, 1e-6) - 1).astype(np.float64)
    remainder, modulation = i0 - i1 + i2 - i3, np.array([i0 - i2, i3 - i1])
    # einsum, because BLAS would wake its threads for this.
    gram = np.einsum("in,jn->ij", modulation, modulation) + 1e-9 * np.eye(2)
    likeness = np.einsum("in,n->i", modulation, remainder)
    explained = likeness @ np.linalg.solve(gram, likeness)
    by_chance = 16 * np.mean(remainder**2)
    imbalance = np.sqrt(max(explained - by_chance, 0) / gram.trace())
    return float(np.ptp(means) / max(float(means.mean()), 1e-6)), float(imbalance)
