"""One image plane, whether it is a file of its own or a frame of a multi-frame file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from autogtv.dicom.files import as_text, items
from autogtv.geometry import Array


@dataclass(frozen=True, eq=False)
class Frame:
    """``groups`` are its functional groups, own before shared. ``index`` is None for a lone one."""

    path: Path
    header: Dataset
    index: int | None = None
    groups: tuple[Dataset, ...] = ()

    def get(self, key: str | int) -> Any:
        """By keyword or tag. None if it is absent or empty."""
        for source in (*self.groups, self.header):
            if key in source and not (element := source[key]).is_empty:
                return element.value
        return None

    def text(self, key: str) -> str:
        return as_text(self.get(key))

    def number(self, key: str, default: float = 0.0) -> float:
        value = self.get(key)
        return default if value is None else float(value)

    def numbers(self, key: str, count: int) -> Array:
        values = np.array(self.get(key) or (), float)
        if values.shape != (count,) or not np.isfinite(values).all():
            raise ValueError(f"it has no usable {key}")
        return values


def frames_of(path: Path, header: Dataset) -> Iterator[Frame]:
    own = items(header, "PerFrameFunctionalGroupsSequence")
    shared = [g for item in items(header, "SharedFunctionalGroupsSequence") for g in _groups(item)]
    for index, item in enumerate(own):
        yield Frame(path, header, index, (*_groups(item), *shared))
    if not own and int(header.get("NumberOfFrames") or 1) == 1:
        yield Frame(path, header)


def _groups(item: Dataset) -> list[Dataset]:
    """Each group is a sequence of one item. The holder comes last, for those of several."""
    return [*(e.value[0] for e in item if e.VR == "SQ" and e.value), item]
