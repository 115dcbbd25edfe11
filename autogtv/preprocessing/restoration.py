"""From probabilities on the networks' grids to a label map on the scan's own."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod

import numpy as np

from autogtv.geometry import Array, Box, Boxed, Grid, Volume
from autogtv.preprocessing.resampling import resample
from autogtv.probabilities import CERTAIN, Probabilities
from autogtv.targets import Target, after_adding, are_exclusive, label_dtype

THRESHOLD = 0.5
SLAB_VOXELS = 2**23


def mean_probability(members: Sequence[Probabilities], target: int, grid: Grid) -> Boxed | None:
    """The members' mean on ``grid``, from 0 to 1, inside the box where any of them sees it."""
    volumes = [volume for member in members if (volume := member[target])]
    boxes = [box for volume in volumes if (box := grid.cover(volume.grid).overlap(grid.box))]
    if not boxes:
        return None
    box = reduce(Box.union, boxes)
    total = reduce(np.add, (resample(volume, grid.crop(box)) for volume in volumes))
    return Boxed(box, total / (CERTAIN * len(members)))


def restore_labels(
    targets: Sequence[Target], members: Sequence[Probabilities], grid: Grid
) -> Volume:
    """Probabilities are interpolated before they are cut, so a coarse model gives a smooth contour.

    Where an inner target reaches out of its outer one, the outer grows. Cutting the inner one back
    could delete a true node.
    """
    labels = np.zeros(grid.shape, label_dtype(targets))
    depth = max(1, SLAB_VOXELS // prod(grid.shape[1:]))
    for first in range(0, grid.shape[0], depth):
        slab = Box((first, 0, 0), (min(first + depth, grid.shape[0]), *grid.shape[1:]))
        parts = _parts(targets, members, grid.crop(slab))
        if are_exclusive(targets):
            _most_likely(labels[slab.slices], parts)
            continue
        for target, place, probability in parts:
            part, inside = labels[slab.slices][place], probability > THRESHOLD
            part[inside] = after_adding(target, targets)[part[inside]]
    return Volume(labels, grid)


Parts = Iterator[tuple[Target, tuple[slice, ...], Array]]


def _parts(targets: Sequence[Target], members: Sequence[Probabilities], grid: Grid) -> Parts:
    for index, target in enumerate(targets):
        if found := mean_probability(members, index, grid):
            yield target, found.box.slices, found.values


def _most_likely(labels: Array, parts: Parts) -> None:
    """Background has what the targets leave, so no gap opens where two of them meet."""
    best, total = np.zeros(labels.shape, np.float32), np.zeros(labels.shape, np.float32)
    places = []
    for target, place, probability in parts:
        labels[place][probability > best[place]] = target.written_as
        np.maximum(best[place], probability, out=best[place])
        total[place] += probability
        places.append(place)
    for place in places:
        labels[place][best[place] <= 1 - total[place]] = 0
