"""Brings a colour camera's field onto a mono camera's."""

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.errors import InputError
from smearscope.images import sparse_sample

GLASS_LEVEL = 235

_FEATURE_SIDE_PX = 1200
_LEAST_FEATURES = 6
_MOST_TURN_DEG = 10
_LEAST_CORRELATION = 0.8


def white_balanced(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Scales each channel so that bare glass, the brightest tenth of the picture, is neutral."""
    sample = sparse_sample(rgb, 10_000).reshape(-1, 3).astype(np.float32)
    brightness = sample.sum(axis=1)
    glass = np.median(sample[brightness >= np.percentile(brightness, 90)], axis=0)
    return np.asarray(cv2.transform(rgb, np.diag(GLASS_LEVEL / np.maximum(glass, 1))), np.uint8)


def match_fields(rgb: NDArray[np.uint8], mono: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The 2 × 3 matrix from colour pixels to mono pixels, or InputError if the fields differ.

    The cameras may differ in scale, offset and a slight turn.
    """
    grey = np.asarray(cv2.cvtColor(white_balanced(rgb), cv2.COLOR_RGB2GRAY), np.uint8)
    (from_px, from_looks), (to_px, to_looks) = _features(grey), _features(mono)
    candidates = cv2.BFMatcher().knnMatch(from_looks, to_looks, k=2)
    clear = [best for best, second in candidates if best.distance < 0.85 * second.distance]
    if len(clear) < _LEAST_FEATURES:
        raise InputError("the two fields do not match: they share too few features")
    rough, agreeing = cv2.estimateAffinePartial2D(
        from_px[[each.queryIdx for each in clear]], to_px[[each.trainIdx for each in clear]]
    )
    if rough is None or agreeing.sum() < _LEAST_FEATURES:
        raise InputError("the two fields do not match: their features do not line up")
    if abs(turn_deg := np.degrees(np.arctan2(rough[1, 0], rough[0, 0]))) > _MOST_TURN_DEG:
        raise InputError(f"the two fields do not match: one is turned by {turn_deg:.0f} degrees")

    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-5)
    try:
        correlation, exact = cv2.findTransformECC(
            grey, mono, rough.astype(np.float32), cv2.MOTION_AFFINE, stop
        )
    except cv2.error:  # How OpenCV says that the images do not converge.
        correlation = 0
    if correlation < _LEAST_CORRELATION:
        raise InputError(f"the two fields do not match: their correlation is {correlation:.2f}")
    return np.asarray(exact, np.float64)


def _features(grey: NDArray[np.uint8]) -> tuple[NDArray[np.float64], cv2.typing.MatLike]:
    zoom = min(_FEATURE_SIDE_PX / max(grey.shape), 1)
    small = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    stretched = cv2.normalize(small, small, 0, 255, cv2.NORM_MINMAX)
    points, looks = cv2.SIFT.create(4000, contrastThreshold=0.02).detectAndCompute(stretched, None)
    if len(points) < _LEAST_FEATURES:
        raise InputError("the two fields cannot be matched: one has too few features")
    return (np.array([point.pt for point in points]) + 0.5) / zoom - 0.5, looks
