"""What is chosen when the user does not choose: the budget and the configuration."""

from collections.abc import Sequence
from math import prod

import numpy as np

from autogtv.fingerprint import Fingerprint
from autogtv.hardware import Hardware
from autogtv.plan import Plan

ROUND_MINUTES = (2, 5, 10, 20, 30, 60, 120, 240, 480)
# A hundred passes of a mid-sized network.
FLOPS_PER_BODY_VOXEL = 100 * 5e5
# Enough arithmetic to fill the longest default: slower devices get a shorter one, since their
# users wait for it.
FLOPS_FOR_LONG_DEFAULT = 5e12
FEW_PATIENTS = 60
THICK_SLICE_RATIO = 5.0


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


def recommend(fingerprint: Fingerprint, plans: Sequence[Plan]) -> tuple[Plan, str]:
    spacing = np.sort(fingerprint.median_spacing)
    wanted, reason = "unet", f"{len(fingerprint.patients)} patients can support its larger size"
    if spacing[2] > THICK_SLICE_RATIO * spacing[1] and min(fingerprint.median_shape) < 16:
        wanted, reason = "ddnn", "the scans have few, thick slices"
    elif min(fingerprint.median_shape) < 4:
        wanted, reason = "ddnn", "the scans are all but flat"
    elif len(fingerprint.patients) < FEW_PATIENTS:
        wanted = "dense"
        reason = f"it has few parameters to fit on {len(fingerprint.patients)} patients"
    for plan in plans:
        if plan.network.family == wanted:
            return plan, reason
    return plans[0], "it is the first that was asked for"
