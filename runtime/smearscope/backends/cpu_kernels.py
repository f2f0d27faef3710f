"""Resampling and per-cell measurement on the CPU. cuda/kernels.cu is held to these."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from smearscope.backends.protocol import GREY_CHANNEL, PHASE_CHANNEL, Floats, Window


def resample(view: NDArray[np.uint8], window: Window) -> NDArray[np.uint8]:
    rows = view.reshape(len(view), -1)
    # One signature for Numba to compile, whether or not the caller's array can be written.
    rows.flags.writeable = False
    x_px, y_px, step_px = float(window.x_px), float(window.y_px), float(window.step_px)
    return _resample(rows, x_px, y_px, step_px, window.width, window.height)


def measure(
    view: NDArray[np.uint8], phase_rad: Floats | None, outlines_px: Floats, channel: int
) -> Floats:
    view = view.view()
    view.flags.writeable = False
    phase_rad = np.zeros((0, 0), np.float32) if phase_rad is None else phase_rad
    return _measure(view, phase_rad, np.ascontiguousarray(outlines_px, np.float32), channel)


@numba.njit(cache=True, nogil=True)
def _taps(
    start_px: float, step_px: float, count: int, size_px: int
) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
    """For each step: the first pixel under it, how many there are, and their shares.

    A step narrower than a pixel is widened to one, which makes it linear interpolation.
    """
    half_px = max(step_px, 1.0) / 2
    first, taps = np.zeros(count, np.int64), np.zeros(count, np.int64)
    shares = np.zeros((count, int(2 * half_px) + 2), np.float32)
    for index in range(count):
        centre_px = start_px + (index + 0.5) * step_px
        if 0 <= centre_px < size_px:
            low, high = max(centre_px - half_px, 0.0), min(centre_px + half_px, size_px)
            first[index] = int(low)
            taps[index] = math.ceil(high) - int(low)
            for tap in range(taps[index]):
                pixel = int(low) + tap
                shares[index, tap] = (min(pixel + 1, high) - max(pixel, low)) / (high - low)
    return first, taps, shares


@numba.njit(cache=True, nogil=True, fastmath=True)
def _resample(
    rows: NDArray[np.uint8], x_px: float, y_px: float, step_px: float, width: int, height: int
) -> NDArray[np.uint8]:
    out = np.zeros((height, width, 3), np.uint8)
    x_first, x_taps, x_shares = _taps(x_px, step_px, width, rows.shape[1] // 3)
    y_first, y_taps, y_shares = _taps(y_px, step_px, height, rows.shape[0])
    left, right = rows.shape[1], 0
    for x in range(width):
        if x_taps[x]:
            left, right = min(left, 3 * x_first[x]), 3 * (x_first[x] + x_taps[x])
    line = np.empty(max(right - left, 0), np.float32)
    for y in range(height):
        line[:] = 0
        for tap in range(y_taps[y]):
            row, share = rows[y_first[y] + tap, left:right], y_shares[y, tap]
            for k in range(len(line)):
                line[k] += share * np.float32(row[k])
        for x in range(width):
            red = green = blue = np.float32(0.5)
            for tap in range(x_taps[x]):
                # An unsigned index spares Numba its test for a negative one.
                at, share = np.uint64(3 * (x_first[x] + tap) - left), x_shares[x, tap]
                red += share * line[at]
                green += share * line[at + np.uint64(1)]
                blue += share * line[at + np.uint64(2)]
            out[y, x, 0], out[y, x, 1], out[y, x, 2] = red, green, blue
    return out


@numba.njit(cache=True, nogil=True)
def _crossings(outline: Floats, y_px: np.float32, found: Floats) -> int:
    """Where the outline crosses a row, from left to right."""
    count = 0
    for index in range(len(outline)):
        x0, y0 = outline[index - 1, 0], outline[index - 1, 1]
        x1, y1 = outline[index, 0], outline[index, 1]
        if (y0 <= y_px) != (y1 <= y_px):
            x_px, place = x0 + (y_px - y0) * (x1 - x0) / (y1 - y0), count
            while place and found[place - 1] > x_px:
                found[place] = found[place - 1]
                place -= 1
            found[place] = x_px
            count += 1
    return count


@numba.njit(cache=True, nogil=True)
def _measure(
    view: NDArray[np.uint8], phase_rad: Floats, outlines_px: Floats, channel: int
) -> Floats:
    """A pixel is inside if its centre is. Each pair is counted once, then mirrored."""
    height_px, width_px = view.shape[:2]
    results = np.zeros((len(outlines_px), 5), np.float32)
    # Level 256 stands for "outside", so that the inner loop needs no test.
    pairs = np.zeros((257, 257), np.int32)
    crossings = np.empty(outlines_px.shape[1], np.float32)
    n_log_n = np.zeros(1024)
    for count in range(1, len(n_log_n)):
        n_log_n[count] = count * math.log(count)
    above, here = np.full(width_px + 2, 256, np.uint16), np.full(width_px + 2, 256, np.uint16)
    for cell, outline in enumerate(outlines_px):
        left, right = max(int(outline[:, 0].min()), 0), min(int(outline[:, 0].max()) + 1, width_px)
        top, bottom = max(int(outline[:, 1].min()), 0), min(int(outline[:, 1].max()) + 1, height_px)
        darkest, brightest, pixels, phase_sum = 255, 0, 0, 0.0
        red_sum = green_sum = blue_sum = 0
        for y in range(top, bottom):
            above, here = here, above
            here[left : right + 2] = 256
            for span in range(0, _crossings(outline, np.float32(y + 0.5), crossings), 2):
                start = max(math.ceil(crossings[span] - 0.5), left)
                stop = min(math.ceil(crossings[span + 1] - 0.5), right)
                rgb, levels = view[y, start:stop], here[start : stop + 1]
                over = above[start : stop + 2]
                for x in range(stop - start):
                    red, green, blue = int(rgb[x, 0]), int(rgb[x, 1]), int(rgb[x, 2])
                    red_sum, green_sum, blue_sum = red_sum + red, green_sum + green, blue_sum + blue
                    if channel == GREY_CHANNEL:
                        # OpenCV's fixed-point grey.
                        level = (9798 * red + 19235 * green + 3735 * blue + 16384) >> 15
                    elif channel == PHASE_CHANNEL:
                        level = min(max(int(phase_rad[y, start + x] * 128 / math.pi + 128), 0), 255)
                    else:
                        level = int(rgb[x, channel])
                    darkest, brightest = min(darkest, level), max(brightest, level)
                    levels[x + 1] = level
                    row = pairs[np.uint64(level)]
                    row[levels[x]] += 1
                    row[over[x]] += 1
                    row[over[x + 1]] += 1
                    row[over[x + 2]] += 1
                if stop > start:
                    pixels += stop - start
                    if len(phase_rad):
                        phase_sum += float(phase_rad[y, start:stop].sum())
        above[left : right + 2] = here[left : right + 2] = 256

        total, weighted = 0, 0.0
        for low in range(darkest, brightest + 1):
            for high in range(low, brightest + 1):
                count, mirrors = pairs[low, high] + pairs[high, low], 1 if low == high else 2
                total += mirrors * count
                weighted += mirrors * (n_log_n[count] if count < 1024 else count * math.log(count))
        pairs[darkest : brightest + 1, darkest:] = 0
        if total:
            results[cell, 0] = math.log(total) - weighted / total
            results[cell, 1:] = np.array([red_sum, green_sum, blue_sum, phase_sum]) / pixels
    return results
