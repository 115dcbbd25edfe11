"""What keeps a network from learning its cases by heart: augmentation and weight decay."""

from dataclasses import dataclass

import numpy as np

from autogtv.fingerprint import Fingerprint
from autogtv.geometry import Array, Floats
from autogtv.plan import Augmentation, Axis, Optimizer
from autogtv.planning.anatomy import THICK_SLICE_RATIO
from autogtv.planning.recipes import SET_BY_RECIPE, Recipe, given
from autogtv.planning.sides import placed_targets

# A network that sees each case only a few times cannot learn it by heart, and strong changes would
# only slow it down.
LIGHT_PASSES, STRONG_PASSES = 100, 400
# While the budget is the limit, a strong decay costs accuracy. Once the data is, a weak one does.
LIGHT_DECAY, STRONG_DECAY = 0.01, 0.12
LIGHT_SIGHTINGS, STRONG_SIGHTINGS = 25, 50
# Decay adds up over the steps, so a very long run needs less of it in each.
MOST_TOTAL_DECAY = 1200
WHOLE_BODY_SHARE = 0.75


@dataclass(frozen=True)
class Exposure:
    """How much training sees.

    ``passes``: how often each case. ``sightings``: the voxels, for each voxel of the bodies as
    scanned. ``body_share``: a patch's part of the body along each axis.
    """

    passes: float
    sightings: float
    body_share: Array


def strongest_decay(steps: int) -> float:
    return round(float(np.clip(MOST_TOTAL_DECAY / steps, LIGHT_DECAY, STRONG_DECAY)), 2)


def plan_optimizer(recipe: Recipe, sightings: float, steps: int) -> tuple[Optimizer, str]:
    light = Optimizer(weight_decay=LIGHT_DECAY, frozen_norm_share=0.2)
    optimizer = light.changed(**given(recipe.optimizer))
    if optimizer.name != "muon" or "weight_decay" in given(recipe.optimizer):
        return optimizer, SET_BY_RECIPE
    ends = np.log([LIGHT_SIGHTINGS, STRONG_SIGHTINGS])
    decay = round(
        float(np.interp(np.log(sightings), ends, [LIGHT_DECAY, strongest_decay(steps)])), 2
    )
    reason = f"training sees about {sightings:.0f} times as many voxels as the scans hold"
    return optimizer.changed(weight_decay=decay), reason


def plan_augmentation(
    fingerprint: Fingerprint, spacing: Floats, exposure: Exposure, sided: tuple[str, ...]
) -> tuple[Augmentation, dict[str, str]]:
    passes = exposure.passes

    def scaled(light: float, strong: float) -> float:
        ends = np.log([LIGHT_PASSES, STRONG_PASSES])
        return round(float(np.interp(np.log(passes), ends, [light, strong])), 2)

    strong = scaled(0, 1) > 0.5
    degrees = [round(scaled(15, 30))] * 3
    thick = spacing.index(max(spacing))
    flat = max(spacing) > THICK_SLICE_RATIO * min(spacing)
    if flat:
        degrees = [angle * (axis == thick) for axis, angle in enumerate(degrees)]
    mirrors, mirroring = _mirror_axes(fingerprint, sided, exposure, strong=strong)
    augmentation = Augmentation.model_validate(
        {
            "mirror_axes": mirrors,
            "warp_share": scaled(0.5, 0.7),
            "rotation_degrees": degrees,
            "zoom": scaled(1.15, 1.3),
            "cut_share": 0.2,
            "intensity": scaled(0.5, 1),
        }
    )
    reason = f"{'strong' if strong else 'light'}: training sees each case about {passes:.0f} times"
    reason += "; turned only in plane, as the slices are thick" * flat
    return augmentation, {"augmentation": reason, "mirroring": mirroring}


def _mirror_axes(
    fingerprint: Fingerprint, sided: tuple[str, ...], exposure: Exposure, *, strong: bool
) -> tuple[tuple[Axis, ...], str]:
    if sided:
        # Any one mirror turns a left parotid into the image of a right one.
        return (), f"{', '.join(sided)}: sided labels, which a mirror would swap"
    data_is_limit = exposure.sightings > STRONG_SIGHTINGS
    if not strong and not data_is_limit:
        return ("x",), "the body is symmetric from left to right, and no label has a side"
    # No body is symmetric along z or y. With time, a network that sees all of it learns which way
    # it lies.
    learnt = data_is_limit & (exposure.body_share >= WHOLE_BODY_SHARE)
    others: tuple[Axis, ...] = ("z", "y")
    free = [axis for n, axis in enumerate(others) if not placed_targets(fingerprint, n)]
    axes = tuple(axis for n, axis in enumerate(others) if axis in free or learnt[n])
    reason = "no target keeps to one side along these axes"
    return (*axes, "x"), reason + ", or a patch spans the body" * (len(axes) > len(free))
