"""What is chosen when the user does not choose: the budget and the configuration."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from autogtv.fingerprint import Fingerprint
from autogtv.hardware import Hardware
from autogtv.planning.recipes import Recipe

ROUND_MINUTES = (2, 5, 10, 20, 30, 60, 120, 240, 480)
# A hundred passes of a mid-sized network.
FLOPS_PER_BODY_VOXEL = 100 * 5e5
# Enough arithmetic to fill the longest default: slower devices get a shorter one, since their
# users wait for it.
FLOPS_FOR_LONG_DEFAULT = 5e12
TIMING_SECONDS = 2.0
REPORT_SECONDS = 4.0
SECONDS_TO_COMPARE = 120.0
MIN_FOLD_SECONDS = 30.0
FEW_PATIENTS = 60
SLICE_RATIO_FOR_2D = 5.0


def default_budget(fingerprint: Fingerprint, hardware: Hardware) -> tuple[float, str]:
    voxels = sum(
        prod(image.body_mm) / prod(image.spacing)
        for image in (case.images[case.grid_channel] for case in fingerprint.cases)
    )
    wanted = voxels * FLOPS_PER_BODY_VOXEL / hardware.flops / 60
    most = ROUND_MINUTES[-1] if hardware.flops > FLOPS_FOR_LONG_DEFAULT else 10
    minutes = next((m for m in ROUND_MINUTES if m >= min(wanted, most)), most)
    size = f"{len(fingerprint.cases)} cases on {hardware.name}"
    if wanted > most:
        return minutes * 60.0, f"a first model for {size}; more time allows a finer one"
    return minutes * 60.0, f"enough for about a hundred passes over {size}"


@dataclass(frozen=True)
class Shares:
    configurations: int
    folds: int
    fold_seconds: float


def share_budget(
    total: float, spent: float, configurations: int, folds: int, *, keep_all: bool
) -> Shares:
    """Splits a run's budget. ``spent`` went on reading the data once.

    Several short models are worth less than one good one, so configurations go first, then folds.
    """

    def left(count: int) -> float:
        # Preparing, selecting and reporting each read the data again.
        reserve = spent + count * (TIMING_SECONDS + spent / 2) + REPORT_SECONDS
        return max(total - spent - reserve, total / 4)

    if not keep_all and left(configurations) / (configurations * folds) < SECONDS_TO_COMPARE:
        configurations = 1
    each = left(configurations) / configurations
    folds = int(np.clip(each // MIN_FOLD_SECONDS, 1, folds))
    return Shares(configurations, folds, max(1, round(each / folds)))


def recommend(fingerprint: Fingerprint, recipes: Sequence[Recipe]) -> tuple[int, str]:
    """The place of the one to train first, and why."""
    spacing = np.sort(fingerprint.median_spacing)
    wanted, reason = "unet", f"{len(fingerprint.patients)} patients can support its larger size"
    if spacing[2] > SLICE_RATIO_FOR_2D * spacing[1] and min(fingerprint.median_shape) < 16:
        wanted, reason = "ddnn", "the scans have few, thick slices"
    elif min(fingerprint.median_shape) < 4:
        wanted, reason = "ddnn", "the scans are all but flat"
    elif len(fingerprint.patients) < FEW_PATIENTS:
        wanted = "dense"
        reason = f"it has few parameters to fit on {len(fingerprint.patients)} patients"
    families = ["cascade" if r.coarse_share else r.network.family for r in recipes]
    if wanted in families:
        return families.index(wanted), reason
    return 0, "it is the first that was asked for"
