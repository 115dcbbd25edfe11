"""Telling a missing slice from a change of slice thickness."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from autogtv.dicom.frames import Frame
from autogtv.geometry import Array

SAME_GAP_MM = 0.15
WIDER = 1.2
# Fewer equal gaps in a row than this are no second slice thickness, unless the headers say so.
MIN_RUN = 3


def find_hole(frames: Sequence[Frame], depths: Array) -> int | None:
    """The slice after which one is missing. ``frames`` are in order of their ``depths``."""
    gaps = np.diff(depths)
    if np.ptp(gaps) <= SAME_GAP_MM:
        return None
    thickness = np.array([frame.number("SliceThickness") for frame in frames])
    thicker = np.maximum(thickness[:-1], thickness[1:])
    skips = np.abs(np.diff([frame.number("InstanceNumber") for frame in frames]))
    finest = int(gaps.argmin())
    starts = [0, *(np.flatnonzero(np.abs(np.diff(gaps)) > SAME_GAP_MM) + 1), len(gaps)]
    for start, stop in pairwise(starts):
        gap = gaps[start]
        beside = [gaps[n] for n in (start - 1, stop) if 0 <= n < len(gaps)]
        if gap <= WIDER * gaps[finest] + SAME_GAP_MM:
            continue
        # Numbers that count the slices elsewhere, and skip just as far as the gap is wide.
        counted = skips[finest] == 1 and abs(skips[start] * gaps[finest] - gap) <= SAME_GAP_MM
        declared = thicker[finest] < thicker[start] and gap <= thicker[start] + SAME_GAP_MM
        stands_out = gap > WIDER * max(beside, default=gap) and stop - start < MIN_RUN
        thin = np.ptp(thickness) > 0 and thicker[start] == thicker[finest] and stop - start == 1
        if (counted or stands_out or thin) and not declared and not _is_junction(gaps, start):
            return int(start)
    return None


def _is_junction(gaps: Array, place: int) -> bool:
    """Where two ranges meet closer than their slices, the usual gaps only seem wide."""
    usual = np.median(gaps)
    return bool(gaps[place] <= usual + SAME_GAP_MM and np.count_nonzero(gaps < usual / WIDER) == 1)
