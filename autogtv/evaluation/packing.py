"""A pair of label maps without their empty planes, so that far-apart lesions cost no more."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from autogtv.geometry import Array
from autogtv.targets import Target


@dataclass(frozen=True)
class Pair:
    """``planes`` hold, for each axis, where each plane of the arrays lies in the whole image."""

    reference: Array
    predicted: Array
    planes: tuple[Array, ...]

    @classmethod
    def whole(cls, reference: Array, predicted: Array) -> "Pair":
        return cls(reference, predicted, tuple(map(np.arange, reference.shape)))

    def masks(self, target: Target) -> "Pair":
        return Pair(target.mask(self.reference), target.mask(self.predicted), self.planes)

    def packed(self) -> "Pair":
        """One empty plane stays after each run of others, so that what was apart does not touch."""
        arrays = self.reference, self.predicted
        rows = np.asarray(self.reference.any(axis=2) | self.predicted.any(axis=2))
        columns = (self.reference[rows] | self.predicted[rows]).any(axis=0)
        z, y, x = kept = [
            _with_gaps(held) for held in (rows.any(axis=1), rows.any(axis=0), columns)
        ]
        reference, predicted = (array[z[:, None], y].take(x, axis=2) for array in arrays)
        planes = tuple(places[own] for places, own in zip(self.planes, kept, strict=True))
        return Pair(reference, predicted, planes)

    def indices(self, mask: Array) -> Array:
        """Where in the whole image the true voxels of ``mask`` lie, a row for each."""
        found = np.unravel_index(np.flatnonzero(mask), mask.shape)
        return np.column_stack([p[own] for p, own in zip(self.planes, found, strict=True)])


def _with_gaps(held: ArrayLike) -> Array:
    kept = np.array(held)
    kept[1:] = kept[1:] | kept[:-1]
    return np.flatnonzero(kept) if kept.any() else np.zeros(1, int)
