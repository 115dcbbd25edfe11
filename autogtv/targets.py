"""What is contoured, and how it is written in a label file."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated

import numpy as np
from pydantic import Field

from autogtv.documents import Record
from autogtv.geometry import Array

MAX_LABEL_VALUE = 65535
LabelValue = Annotated[int, Field(ge=1, le=MAX_LABEL_VALUE)]


class Target(Record):
    """A structure: the voxels of a label file that hold any of ``values``."""

    name: str
    values: tuple[LabelValue, ...] = Field(min_length=1)
    written_as: LabelValue

    def mask(self, labels: Array) -> Array:
        mask: Array = labels == self.values[0]
        for value in self.values[1:]:
            mask |= labels == value
        return mask


def are_exclusive(targets: Sequence[Target]) -> bool:
    """False when a voxel can belong to two targets, as with a GTV inside a CTV."""
    return all(set(a.values).isdisjoint(b.values) for a, b in combinations(targets, 2))


def label_dtype(targets: Sequence[Target]) -> np.dtype[np.generic]:
    return np.min_scalar_type(max(max(*target.values, target.written_as) for target in targets))


def enclosing(target: Target, targets: Sequence[Target]) -> Target | None:
    """The smallest other target that ``target`` lies inside."""
    outer = [other for other in targets if set(target.values) < set(other.values)]
    return min(outer, key=lambda other: len(other.values), default=None)
