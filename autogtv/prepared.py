"""A training case on the network's grid, stored so that a patch is read without the rest."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from autogtv.files import atomic
from autogtv.geometry import Array, Box, Boxed, ints

WHOLE_VOXEL = 255
"""The stored value of a voxel that lies wholly inside a target."""

FORMAT_VERSION = 1


@dataclass(frozen=True)
class PreparedCase:
    """``targets`` hold each voxel's share inside the target, or None where a target is absent.

    ``image`` is (channel, z, y, x). ``centres`` has rows (target, z, y, x) to centre patches on.
    ``unknown`` are the numbers of the targets that were not contoured. With an ignore label,
    ``targets`` end with one more entry: the share of which nothing is known.
    """

    image: Array
    targets: tuple[Boxed | None, ...]
    centres: Array
    unknown: tuple[int, ...] = ()

    def save(self, path: Path) -> None:
        """The file is four .npy arrays, one after another."""
        boxes = [[*t.box.start, *t.box.stop] if t else [0] * 6 for t in self.targets]
        shares = [np.zeros(0, np.uint8), *(t.values.ravel() for t in self.targets if t)]
        with atomic(path) as partial, partial.open("wb") as file:
            for array in (np.array(boxes), self.centres, np.concatenate(shares), self.image):
                np.save(file, np.ascontiguousarray(array))


class PreparedFile:
    """Maps a stored case only while it is in use, so memory does not grow with the case count."""

    def __init__(self, path: Path, unknown: tuple[int, ...] = ()) -> None:
        self.path = path
        self.unknown = unknown
        self._layout = []
        with path.open("rb") as file:
            for _ in range(4):
                np.lib.format.read_magic(file)
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                self._layout.append((shape, dtype, file.tell()))
                file.seek(prod(shape) * dtype.itemsize, 1)
            if file.tell() != path.stat().st_size:
                raise ValueError(f"{path} is cut short")

    def open(self) -> PreparedCase:
        mapped = np.memmap(self.path, mode="r")
        boxes, centres, shares, image = (
            np.ndarray(shape, dtype, mapped, offset) for shape, dtype, offset in self._layout
        )
        targets = []
        for corners in boxes.tolist():
            box = Box(ints(corners[:3]), ints(corners[3:]))
            values, shares = shares[: prod(box.shape)], shares[prod(box.shape) :]
            targets.append(Boxed(box, values.reshape(box.shape)) if values.size else None)
        return PreparedCase(image, tuple(targets), centres, self.unknown)
