"""Resampling one axis at a time, which is several times faster where two grids are parallel."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from autogtv.geometry import Array

# Slabs of this size stay in the processor's cache.
SLAB_VOXELS = 2**20


@dataclass(frozen=True)
class Taps:
    """Output ``n`` is the sum of the inputs at ``indices[n]``, times ``weights[n]``."""

    indices: Array
    weights: Array

    @classmethod
    def at(cls, places: Array, size: int, width: int = 1, before: int = 0) -> "Taps":
        """Linear interpolation between the means of bins, at ``places`` in input voxels.

        Bins hold ``width`` voxels, and the first starts ``before`` the input. The edges repeat.
        """
        count = -(-(before + size) // width)
        in_bins = ((places + before - (width - 1) / 2) / width).round(6).clip(0, count - 1)
        below = np.floor(in_bins)
        shares = np.column_stack([1 - (in_bins - below), in_bins - below])
        shares = shares if shares[:, 1].any() else shares[:, :1]
        indices = below.astype(int)[:, None] * width - before + np.arange(shares.shape[1] * width)
        weights = np.repeat(shares / width, width, axis=1).astype(np.float32)
        return cls(indices.clip(0, size - 1), weights)

    def part(self, outputs: slice) -> tuple[slice, "Taps"]:
        """The inputs that some outputs need, and the taps that count from the first of those."""
        indices = self.indices[outputs]
        first = indices.min()
        return slice(first, indices.max() + 1), Taps(indices - first, self.weights[outputs])

    def along(self, values: Array, axis: int) -> Array:
        weights = self.weights.T.reshape(-1, len(self.indices), *[1] * (2 - axis))
        terms = (
            np.multiply(values.take(indices, axis), weight, dtype=np.float32)
            for indices, weight in zip(self.indices.T, weights, strict=True)
        )
        total: Array = next(terms)
        for term in terms:
            total += term
        return total


def apply_taps(values: Array, taps: Sequence[Taps], out: Array) -> None:
    # What shrinks goes first, and what grows last. Along x a step costs most.
    order = sorted(
        range(3),
        key=lambda axis: (grows := out.shape[axis] > values.shape[axis], -axis if grows else axis),
    )
    depth = max(4, SLAB_VOXELS // max(prod(out.shape[1:]), prod(values.shape[1:])))
    for first in range(0, len(out), depth):
        needed, across = taps[0].part(slice(first, first + depth))
        slab = values[needed]
        for axis in order:
            slab = (taps[axis] if axis else across).along(slab, axis)
        out[first : first + depth] = slab
