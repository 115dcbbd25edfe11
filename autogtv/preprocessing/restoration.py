"""From probabilities on the network's grid to a label map on the scan's own."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from autogtv.geometry import Array, Box, Boxed, Grid, Volume
from autogtv.preprocessing.resampling import resample
from autogtv.targets import Target, are_exclusive, label_dtype

THRESHOLD = 0.5
CANNOT_WIN = 0.05
SLAB_VOXELS = 2**23


def restore_labels(
    targets: Sequence[Target], maps: Sequence[Boxed | None], certain: int, working: Grid, grid: Grid
) -> Volume:
    """``maps`` lie on ``working`` and count probability 1 as ``certain``.

    Probabilities are interpolated before they are cut, so a coarse model gives a smooth contour.
    Only the box in which a target can win is resampled, a slab at a time.
    """
    likely = [
        (target, volume)
        for target, found in zip(targets, maps, strict=True)
        if found and (volume := _likely_part(found, certain * CANNOT_WIN, working))
    ]
    labels = np.zeros(grid.shape, label_dtype(targets))
    decide = _most_likely if are_exclusive(targets) else _painted_in_order
    depth = max(1, SLAB_VOXELS // prod(grid.shape[1:]))
    for first in range(0, grid.shape[0], depth):
        slab = Box((first, 0, 0), (min(first + depth, grid.shape[0]), *grid.shape[1:]))
        decide(labels[slab.slices], _on_grid(likely, certain, grid.crop(slab)))
    return Volume(labels, grid)


Parts = Iterator[tuple[Target, tuple[slice, ...], Array]]


def _likely_part(found: Boxed, floor: float, working: Grid) -> Volume | None:
    box = Box.around(found.values > floor)
    if box is None:
        return None
    box = box.grown(1).overlap(Box.of_shape(found.values.shape)) or box
    return Volume(found.values, working.crop(found.box)).crop(box)


def _on_grid(likely: Sequence[tuple[Target, Volume]], certain: int, grid: Grid) -> Parts:
    for target, volume in likely:
        if box := grid.cover(volume.grid).overlap(grid.box):
            yield target, box.slices, resample(volume, grid.crop(box)) / certain


def _painted_in_order(labels: Array, parts: Parts) -> None:
    for target, place, probability in parts:
        labels[place][probability > THRESHOLD] = target.written_as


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
