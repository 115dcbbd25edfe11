"""From a scan's own grids to the arrays that a network reads."""

from collections.abc import Sequence
from math import prod

import numpy as np

from autogtv.errors import InputError
from autogtv.geometry import Array, Box, Boxed, Grid, Volume, as_xyz
from autogtv.limits import MAX_WORKING_VOXELS
from autogtv.plan import Channel, Plan
from autogtv.prepared import WHOLE_VOXEL, PreparedCase
from autogtv.preprocessing.body import working_grid
from autogtv.preprocessing.components import find_components
from autogtv.preprocessing.resampling import resample
from autogtv.preprocessing.scope import Scope
from autogtv.targets import Target

CENTRES_PER_TARGET = 256
FLOAT16_MAX = float(np.finfo(np.float16).max)


def prepare_image(
    plan: Plan, volumes: Sequence[Volume], scope: Scope | None = None
) -> tuple[Array, Grid]:
    """(channel, z, y, x) in HU, SUV or z-scores, and the grid that it lies on."""
    body = (scope or Scope.of(plan, volumes)).grid
    grid = working_grid(body, plan.spacing, plan.body_margin_mm)
    if prod(grid.shape) > MAX_WORKING_VOXELS:
        raise InputError(
            f"a body of {as_xyz(body.extent, '.0f')} mm at {as_xyz(plan.spacing)} mm is over the "
            f"limit of {MAX_WORKING_VOXELS:,} voxels. Check the spacing in the scan and the plan."
        )
    image = np.empty((len(volumes), *grid.shape), np.float16)
    for plane, volume, channel in zip(image, volumes, plan.channels, strict=True):
        plane[...] = _prepare_channel(volume, channel, grid)
    return image, grid


def prepare_case(plan: Plan, volumes: Sequence[Volume], labels: Volume) -> PreparedCase:
    ignored = plan.ignore.mask(labels.array) if plan.ignore else False
    box = Box.around((labels.array > 0) ^ ignored)
    labelled, scope = labels.crop(box or labels.grid.box), Scope.of(plan, volumes)
    # An edited region must not cut a label off.
    if (
        box
        and scope.unsearched_mm
        and scope.widened_for([labelled.grid]).unsearched_mm < scope.unsearched_mm
    ):
        scope = scope.whole()
    image, grid = prepare_image(plan, volumes, scope)
    targets = tuple(_target_shares(target, labelled, grid) for target in plan.targets)
    centres = [_centres(index, target) for index, target in enumerate(targets) if target]
    targets += (_target_shares(plan.ignore, labels, grid),) if plan.ignore else ()
    return PreparedCase(image, targets, np.concatenate([np.zeros((0, 4), np.int32), *centres]))


def _prepare_channel(volume: Volume, channel: Channel, grid: Grid) -> Array:
    if channel.z_score:
        # Exact zeros are padding or a mask. They must move neither the edge nor the statistics.
        volume = volume.crop(Box.around(volume.array != 0) or volume.grid.box)
    values = resample(volume, grid, channel.background)
    if channel.z_score:
        measured = values[values != 0]
        if measured.size:
            values -= measured.mean(dtype=np.float64)
            values /= measured.std(dtype=np.float64) or 1.0
    lowest = channel.background or -FLOAT16_MAX
    return np.clip(values, lowest, FLOAT16_MAX, out=values)


def _target_shares(target: Target, labels: Volume, grid: Grid) -> Boxed | None:
    mask = target.mask(labels.array)
    tight = Box.around(mask)
    if tight is None:
        return None
    box = grid.cover(labels.grid.crop(tight)).grown(1).overlap(grid.box)
    if box is None:
        return None
    # Zeros out to the edge of the box, or interpolation would stretch the outermost voxels.
    padded = labels.grid.cover(grid.crop(box.grown(1))).union(tight)
    whole = np.zeros(padded.shape, np.uint8)
    whole[tight.within(padded).slices] = mask[tight.slices] * np.uint8(WHOLE_VOXEL)
    shares = resample(Volume(whole, labels.grid.crop(padded)), grid.crop(box))
    rounded = np.rint(shares).astype(np.uint8)
    return Boxed(box, rounded) if rounded.any() else None


def _centres(index: int, target: Boxed) -> Array:
    """Voxels of the target, with small lesions drawn more often than their volume would have."""
    lesions, sizes = find_components(target.values > target.values.max() // 4)
    voxels = np.flatnonzero(lesions)
    odds = 1 / np.sqrt(sizes[lesions.ravel()[voxels] - 1])
    chosen = np.random.default_rng(0).choice(voxels, CENTRES_PER_TARGET, p=odds / odds.sum())
    places = np.column_stack(np.unravel_index(chosen, lesions.shape)) + target.box.start
    return np.insert(places, 0, index, axis=1).astype(np.int32)
