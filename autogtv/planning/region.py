"""Learning at what height in the body the targets lie."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from autogtv.fingerprint import ImageFacts
from autogtv.plan import Landmark

MARGIN_MM = 40.0
MIN_CASES = 5
MAX_MISSED_SHARE = 0.1
_NAMES: dict[Landmark, str] = {"head": "the top of the head", "lungs": "the top of the lungs"}

Region = dict[Landmark, tuple[float, float]]


def plan_region(images: Sequence[ImageFacts]) -> Region:
    """From each landmark: the lowest and highest labelled voxel of any case, and a margin.

    A landmark is used only if the region that the other cases give would have held nine
    cases in ten.
    """
    region: Region = {}
    for name in get_args(Landmark):
        spans = [image.label_heights[name] for image in images if name in image.label_heights]
        if len(spans) >= MIN_CASES:
            lows, highs = np.sort(spans, axis=0).T
            missed = np.greater([lows[1] - lows[0], highs[-1] - highs[-2]], MARGIN_MM).sum()
            if missed <= MAX_MISSED_SHARE * len(spans):
                region[name] = (
                    float(np.floor(lows[0] - MARGIN_MM)),
                    float(np.ceil(highs[-1] + MARGIN_MM)),
                )
    return region


def region_reason(region: Region) -> str:
    spans = [f"{low:+.0f} to {high:+.0f} mm from {_NAMES[n]}" for n, (low, high) in region.items()]
    if not spans:
        return "no height in the body is known to hold all targets"
    return f"{' or '.join(spans)} holds every label with {MARGIN_MM:.0f} mm to spare"
