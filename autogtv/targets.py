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
# Cool colours, which stand out from the warm ones of PET.
COLOURS = (
    *("#00e5ff", "#76ff03", "#ff4dff", "#4d88ff", "#b388ff", "#1de9b6", "#ffffff"),
    *("#ff80ab", "#00a650", "#8e24ff", "#c6e2ff", "#008b9a", "#d4ff9e", "#c2187a"),
)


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


def declared(targets: Sequence[Target], ignore: Target | None) -> tuple[Target, ...]:
    """All that a label file may hold."""
    return (*targets, ignore) if ignore else tuple(targets)


def label_dtype(targets: Sequence[Target]) -> np.dtype[np.generic]:
    return np.min_scalar_type(max(max(*target.values, target.written_as) for target in targets))


def after_adding(target: Target, targets: Sequence[Target]) -> Array:
    """For each label value, what a voxel holds once it is in ``target`` too.

    It stays in the targets that it was in, if any value allows that, and joins the fewest others.
    """
    members = _members(targets)
    table = np.full(max(members) + 1, target.written_as, label_dtype(targets))
    for value, own in members.items():
        wider = [other for other, names in members.items() if names >= own | {target.name}]
        table[value] = min(wider, key=lambda other: len(members[other]), default=table[value])
    return table


def after_removing(target: Target, targets: Sequence[Target]) -> Array:
    """For each label value, the one of the same targets but ``target``. Itself, if none is."""
    members = _members(targets)
    table = np.zeros(max(members) + 1, label_dtype(targets))
    for value, own in members.items():
        table[value] = next((v for v in members if members[v] == own - {target.name}), value)
    return table


def _members(targets: Sequence[Target]) -> dict[int, set[str]]:
    """The targets that each value belongs to. Values that they are written as come first."""
    values = [0, *(t.written_as for t in targets), *(v for t in targets for v in t.values)]
    return {value: {t.name for t in targets if value in t.values} for value in values}
