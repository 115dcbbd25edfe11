"""Where a network halves its resolution, and along which axes it convolves."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from autogtv.geometry import AXES, Array, Ints, ints
from autogtv.plan import Axis, Level, NetworkSpec
from autogtv.planning.recipes import NetworkRecipe, NetworkSize

MIN_VOXELS_TO_HALVE = 8
# An axis joins in once it is less than this much coarser than the finest.
ISOTROPY_RATIO = 2.0


def plan_network(
    recipe: NetworkRecipe,
    size: NetworkSize,
    spacing: Array,
    patch: Array,
    slice_axis: Axis | None,
    *,
    exact_patch: bool = False,
) -> NetworkSpec:
    """With ``exact_patch``, an axis is halved only while the patch divides evenly."""
    seen = np.array([axis != slice_axis for axis in AXES])
    spec = partial(NetworkSpec, family=recipe.family, slice_axis=slice_axis, options=recipe.options)
    if size.stride:
        return spec(levels=tuple(_fixed_levels(size, size.stride, seen)))
    stride = np.ones(3, int)
    levels = []
    for width, layers in zip(size.widths, size.layers, strict=True):
        fine = seen & (patch >= 3) & (spacing < ISOTROPY_RATIO * spacing[seen].min())
        kernel = np.where(fine, 3, 1)
        levels.append(Level(width=width, layers=layers, kernel=ints(kernel), stride=ints(stride)))
        long = seen & (patch >= MIN_VOXELS_TO_HALVE) & (not exact_patch or patch % 2 == 0)
        if not long.any() and len(levels) > 1:
            break
        stride = 1 + (long & (spacing < ISOTROPY_RATIO * spacing[long].min(initial=np.inf)))
        spacing, patch = spacing * stride, patch / stride
    return spec(levels=tuple(levels))


def _fixed_levels(size: NetworkSize, stride: Ints, seen: Array) -> Iterator[Level]:
    for depth, (width, layers) in enumerate(zip(size.widths, size.layers, strict=True)):
        kernel = ints(np.where(seen, size.kernels[depth] if size.kernels else 3, 1))
        yield Level(
            width=width, layers=layers, kernel=kernel, stride=stride if depth else (1, 1, 1)
        )
