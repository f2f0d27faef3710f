"""Simulated devices over a bench. They take the time that real ones would, on any clock."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from smearscope_device.protocols import Clock, DeviceError, Frame, Pixels, Point
from smearscope_device.simulator.bench import SLM_SIZE_PX, Bench
from smearscope_device.simulator.sensor import Sensor

# Shifted frames of a thick sample are several times brighter than bare glass.
_FULL_SCALE_WITH_SLM, _FULL_SCALE = 5.0, 1.0
_BUFFERED_FRAMES = 4
# Enough for a set from a free-running camera, which exposes more frames than are used.
_REMEMBERED_EXPOSURES = 32


@dataclass
class VirtualClock:
    """Waiting on it takes no real time."""

    now_s: float = 0.0

    def monotonic(self) -> float:
        return self.now_s

    def sleep(self, seconds: float, /) -> None:
        self.now_s += seconds


@contextmanager
def taking(clock: Clock, seconds: float) -> Iterator[None]:
    """On a real clock, the time spent simulating is part of the device's own."""
    until_s = clock.monotonic() + seconds
    yield
    clock.sleep(max(until_s - clock.monotonic(), 0))


class SimulatedSlm:
    """Liquid crystal relaxes towards each pattern, and is within 0.3% of it at `settle_s`."""

    size_px = SLM_SIZE_PX

    def __init__(self, bench: Bench, clock: Clock) -> None:
        self.settle_s, self._clock = bench.settings.slm_settle_s, clock
        self._lit = np.flatnonzero(bench.flaws.ring.pattern(self.size_px, 1))
        self._table_rad = bench.flaws.delay_rad()
        self._from_rad = self._to_rad = np.zeros(len(self._lit))
        self._shown_at_s = 0.0

    def show(self, greys: NDArray[np.uint8]) -> None:
        now_s = self._clock.monotonic()
        self._from_rad, self._shown_at_s = self._delays_rad(now_s), now_s
        self._to_rad = self._table_rad[greys.ravel()[self._lit]]

    def turn(self, at_s: float) -> complex:
        """The mean of exp(i × delay) over the light. Each point of the ring shines on its own."""
        return complex(np.exp(1j * self._delays_rad(at_s)).mean())

    def _delays_rad(self, at_s: float) -> NDArray[np.float64]:
        left = math.exp(-6 * max(at_s - self._shown_at_s, 0) / self.settle_s)
        return self._to_rad + (self._from_rad - self._to_rad) * left


class SimulatedMotors:
    """`jam` is "stalled" for a stage that knows it has stopped, and "slipping" for one that
    reports each move as made, as stepper motors do."""

    def __init__(self, bench: Bench, clock: Clock) -> None:
        self._bench, self._clock, self._rng = bench, clock, np.random.default_rng(1)
        self.jam = ""

    def move_xy(self, x_um: float, y_um: float) -> Point:
        bench, error_um = self._bench, self._bench.flaws.stage_error_um
        with taking(self._clock, bench.settings.stage_step_s):
            if not self.jam:
                true_um = self._rng.uniform(-error_um, error_um, 2) + np.array([x_um, y_um])
                column, row = (true_um / bench.slide.pixel_size_um).round().astype(int).tolist()
                bench.corner_px = (column, row)
                bench.terms()
        return (x_um, y_um) if error_um and not self.jam else self._reported(x_um, y_um)

    def move_z(self, z_um: float) -> float:
        with taking(self._clock, self._bench.settings.focus_step_s):
            self._bench.z_um = z_um
        return z_um

    def select(self, channel: str) -> None:
        with taking(self._clock, self._bench.settings.filter_step_s):
            self._bench.channel = channel

    def _reported(self, x_um: float, y_um: float) -> Point:
        return (x_um, y_um) if self.jam == "slipping" else self._bench.position_um


@dataclass(frozen=True)
class Exposure:
    """The truth about a frame."""

    pixels: Pixels
    corner_px: tuple[int, int]
    turn: complex
    lamp: float


class SimulatedCamera:
    """`faults` names, for each capture, what goes wrong with it; "" is nothing.

    "dropped" loses the frame. "repeated" hands over the last frame again, and "stale" does so
    under a new number and time. "late" leaves the camera one frame behind until it is flushed.
    "dim" takes a fifth off the lamp for one frame. "unplugged" is for good.
    """

    def __init__(self, bench: Bench, slm: SimulatedSlm, clock: Clock, faults: Iterator[str]):
        self.bench, self._slm, self._clock, self._faults = bench, slm, clock, faults
        self.is_triggered = bench.settings.is_triggered
        self.exposures: deque[Exposure] = deque(maxlen=_REMEMBERED_EXPOSURES)
        self._exposure_s, self._sensor = bench.settings.exposure_s, Sensor()
        self._buffer: deque[Frame] = deque()
        self._last: Frame | None = None
        self._is_unplugged = False

    def lock_exposure(self, exposure_ms: float) -> float:
        self._exposure_s = exposure_ms / 1000
        return exposure_ms

    def capture(self, timeout_s: float) -> Frame | None:
        fault = next(self._faults, "")
        self._is_unplugged |= fault == "unplugged"
        if self._is_unplugged:
            raise DeviceError("the camera was unplugged")
        if buffered := self._buffered():
            return buffered
        last, frame = self._last, self._expose(0.8 if fault == "dim" else 1)
        self._last = frame
        match fault, last:
            case "dropped", _:
                self._clock.sleep(timeout_s)
                return None
            case "repeated", Frame() as old:
                return old
            case "stale", Frame() as old:
                return Frame(old.pixels, frame.sequence, frame.exposed_at_s)
            case "late", Frame() as old:
                self._buffer.append(Frame(old.pixels, frame.sequence, old.exposed_at_s))
        self._buffer.append(frame)
        return self._buffer.popleft()

    def flush(self) -> None:
        self._buffer.clear()

    def _buffered(self) -> Frame | None:
        """A free-running camera goes on with its old view while nobody reads it."""
        last, frame_s = self._last, self.bench.settings.frame_s
        if self.is_triggered or last is None:
            return None
        now_s = self._clock.monotonic()
        exposed_at_s = max(last.exposed_at_s + frame_s, now_s - _BUFFERED_FRAMES * frame_s)
        if exposed_at_s >= now_s - 1e-6:
            return None
        self._clock.sleep(max(exposed_at_s + frame_s - now_s, 0))
        self._last = Frame(np.bitwise_xor(last.pixels, 1), last.sequence + 1, exposed_at_s)
        self.exposures.append(replace(self.exposures[-1], pixels=self._last.pixels))
        return self._last

    def _expose(self, dimming: float) -> Frame:
        bench, settings, flaws = self.bench, self.bench.settings, self.bench.flaws
        if self._last and not self.is_triggered:
            due_s = self._last.exposed_at_s + settings.frame_s
            self._clock.sleep(max(due_s - self._clock.monotonic(), 0))
        started_s = self._clock.monotonic()
        with taking(self._clock, max(settings.frame_s, self._exposure_s)):
            turn = self._slm.turn(started_s + self._exposure_s / 2)
            full = _FULL_SCALE_WITH_SLM if settings.has_slm else _FULL_SCALE
            exposure = dimming * self._exposure_s / settings.exposure_s
            light = bench.intensity(turn.real, turn.imag, exposure)
            if flaws.gamma != 1:
                light[:] = full * (light / full) ** (1 / flaws.gamma)
            light += np.float32(flaws.dark_share * full)
            pixels = self._sensor.read(light, settings.glass_photons, settings.bits, full)
        self.exposures.append(Exposure(pixels, bench.corner_px, turn, bench.lamp * dimming))
        return Frame(pixels, self._last.sequence + 1 if self._last else 0, started_s)
