"""Signs that a registration has failed. The thresholds are not calibrated."""

from collections.abc import Iterator

import numpy as np

from autogtv.geometry import Volume
from autogtv.preprocessing.body import TISSUE_ABOVE_HU
from autogtv.preprocessing.motion import Motion
from autogtv.preprocessing.resampling import resample
from autogtv.registration.images import BONE_ABOVE_HU

MAX_DEGREES = 15.0
MIN_BONE_DICE = 0.6
FAILED_BONE_DICE = 0.25


def bone_dice(fixed: Volume, moving: Volume, motion: Motion) -> float | None:
    """Of two CTs from ``bare_body``, where both were scanned. None if there is no bone there."""
    moved = motion.resample(moving, fixed.grid, np.nan)
    first, second = (fixed.array > BONE_ABOVE_HU) & ~np.isnan(moved), moved > BONE_ABOVE_HU
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total if total else None


def doubts(motion: Motion, fixed: Volume | None, dice: float | None) -> Iterator[str]:
    """Between two CTs, ``fixed`` is from ``bare_body`` and ``dice`` from ``bone_dice``."""
    if motion.degrees > MAX_DEGREES:
        yield f"it turns by {motion.degrees:.0f} degrees"
    if fixed and dice is None:
        yield "there is no bone to check it by"
    if dice is not None and dice < MIN_BONE_DICE:
        yield f"the bones overlap with Dice {dice:.2f}"
    if jacobians := motion.jacobians():
        folded = jacobians.array <= 0
        if fixed:
            folded &= resample(fixed, jacobians.grid, TISSUE_ABOVE_HU) > TISSUE_ABOVE_HU
        if folded.any():
            yield "it folds the body onto itself"
