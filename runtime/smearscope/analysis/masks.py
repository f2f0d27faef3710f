"""What the outliner's masks say about a white cell: a closer outline, and its nucleus."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from smearscope.analysis.finding import Detections
from smearscope.analysis.geometry import radial_outlines
from smearscope.backends.protocol import Floats

_RAY_STEP_PX = 0.5
# Lobes are parts of the nucleus that stay apart once it is worn down by these shares of its
# greatest half width.
_WEAR_SHARES = (0.3, 0.45, 0.6)
_LEAST_LOBE_PX = 4


def with_closer_outlines(
    cells: Detections, rows: NDArray[np.intp], cell_masks: Floats, step_px: float
) -> Detections:
    """The finder's ray stays where the mask runs off the crop or has plainly lost the cell."""
    half_px = cell_masks.shape[1] / 2
    steps_px = np.arange(_RAY_STEP_PX / 2, half_px - 1, _RAY_STEP_PX, dtype=np.float32)
    rings_px = np.repeat(steps_px[:, None], cells.radii_px.shape[1], axis=1)
    points = radial_outlines(np.full((len(steps_px), 2), half_px - 0.5, np.float32), rings_px)
    radii_px = cells.radii_px.copy()
    for row, mask in zip(rows, cell_masks, strict=True):
        along = np.asarray(cv2.remap(mask, points, None, cv2.INTER_LINEAR))
        traced_px = along.sum(axis=0) * _RAY_STEP_PX * step_px
        if traced_px.mean() > 0.6 * radii_px[row].mean():
            radii_px[row] = np.where(
                along[-1] > 0.5, np.maximum(traced_px, radii_px[row]), traced_px
            )
    return replace(cells, radii_px=radii_px)


def count_lobes(nucleus: NDArray[np.bool_]) -> int:
    depth_px = cv2.distanceTransform(nucleus.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    counts = []
    for share in _WEAR_SHARES:
        cores = (depth_px > share * depth_px.max()).astype(np.uint8)
        sizes_px = cv2.connectedComponentsWithStats(cores)[2][1:, cv2.CC_STAT_AREA]
        counts.append(int((sizes_px >= _LEAST_LOBE_PX).sum()))
    return max(counts)
