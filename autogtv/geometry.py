"""Grids and volumes: the only place where array order (z, y, x) meets patient space (LPS, mm)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autogtv.errors import InputError

Array = NDArray[Any]
Ints = tuple[int, int, int]
Floats = tuple[float, float, float]

AXES = "zyx"
PATIENT_AXES = np.eye(3)[:, ::-1]
"""Columns: where array axes z, y and x point in an axial scan (superior, posterior, left)."""

INDEX_TOLERANCE = 1e-3
MIN_AXES_DETERMINANT = 0.5


def ints(values: Iterable[Any]) -> Ints:
    z, y, x = values
    return int(z), int(y), int(x)


def floats(values: Iterable[Any]) -> Floats:
    z, y, x = values
    return float(z), float(y), float(x)


def as_xyz(values: Iterable[float], spec: str = "g") -> str:
    """Array-order values as people write them: ``x x y x z``."""
    return " x ".join(format(value, spec) for value in reversed(list(values)))


@dataclass(frozen=True)
class Box:
    """Voxel indices from ``start`` up to, but without, ``stop``."""

    start: Ints
    stop: Ints

    @classmethod
    def of_shape(cls, shape: Iterable[int]) -> Box:
        return cls((0, 0, 0), ints(shape))

    @classmethod
    def around(cls, mask: Array) -> Box | None:
        """The tightest box around the true voxels, or None if there are none."""
        plane = np.asarray(mask.any(axis=0))
        if not plane.any():
            return None
        lines = (mask.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0))
        found = [np.flatnonzero(line) for line in lines]
        return cls(ints(axis[0] for axis in found), ints(axis[-1] + 1 for axis in found))

    @property
    def shape(self) -> Ints:
        return ints(np.subtract(self.stop, self.start))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    def moved(self, offset: ArrayLike) -> Box:
        return Box(ints(np.add(self.start, offset)), ints(np.add(self.stop, offset)))

    def grown(self, margin: ArrayLike) -> Box:
        return Box(ints(np.subtract(self.start, margin)), ints(np.add(self.stop, margin)))

    def within(self, outer: Box) -> Box:
        """This box, counted from the corner of ``outer``."""
        return self.moved(np.negative(outer.start))

    def overlap(self, other: Box) -> Box | None:
        box = Box(ints(map(max, self.start, other.start)), ints(map(min, self.stop, other.stop)))
        return box if min(box.shape) > 0 else None

    def union(self, other: Box) -> Box:
        return Box(ints(map(min, self.start, other.start)), ints(map(max, self.stop, other.stop)))


@dataclass(frozen=True)
class Boxed:
    """A map that is zero outside ``box``. Targets are small, so only the box is kept."""

    box: Box
    values: Array


@dataclass(frozen=True)
class Grid:
    """Where the voxels of an array lie in the patient.

    ``shape`` and ``spacing`` are in array order. ``origin`` is the first voxel's centre in LPS
    millimetres, and ``direction`` holds one LPS unit vector for each array axis.
    """

    shape: Ints
    spacing: Floats
    origin: Floats = (0.0, 0.0, 0.0)
    direction: tuple[Floats, ...] = ((0.0, 0.0, 1.0), (0.0, 1.0, 0.0), (1.0, 0.0, 0.0))

    def __post_init__(self) -> None:
        usable = (
            len(self.shape) == len(self.spacing) == 3
            and np.isfinite([self.spacing, self.origin, *self.direction]).all()
            and min(self.shape) > 0
            and min(self.spacing) > 0
            and abs(np.linalg.det(self.direction)) > MIN_AXES_DETERMINANT
        )
        if not usable:
            raise InputError(
                f"shape {self.shape}, spacing {self.spacing} and axes {self.direction} "
                "do not describe a 3D grid"
            )

    @classmethod
    def from_steps(cls, shape: Iterable[int], steps: Array, origin: Iterable[float]) -> Grid:
        """``steps`` has a column for each array axis: the LPS offset to the next voxel."""
        spacing = np.linalg.norm(steps, axis=0)
        axes = steps / np.where(spacing > 0, spacing, 1)
        return cls(ints(shape), floats(spacing), floats(origin), tuple(map(floats, axes.T)))

    @classmethod
    def from_xyz(
        cls, size: Iterable[int], spacing: ArrayLike, origin: Iterable[float], direction: ArrayLike
    ) -> Grid:
        """From ITK's size, spacing, origin and row-major direction."""
        steps = np.reshape(direction, (3, 3)) * np.asarray(spacing)
        return cls.from_steps(tuple(size)[::-1], steps[:, ::-1], origin)

    def to_xyz(self) -> tuple[Ints, Floats, Floats, tuple[float, ...]]:
        """ITK's size, spacing, origin and row-major direction."""
        # ITK inverts by an SVD that fails on entries that are almost, but not quite, zero.
        direction = tuple(self.axes[:, ::-1].round(12).ravel().tolist())
        return ints(self.shape[::-1]), floats(self.spacing[::-1]), floats(self.origin), direction

    @property
    def axes(self) -> Array:
        return np.array(self.direction, dtype=float).T

    @property
    def steps(self) -> Array:
        return np.asarray(self.axes * self.spacing)

    @property
    def box(self) -> Box:
        return Box.of_shape(self.shape)

    @property
    def extent(self) -> Floats:
        return floats(np.multiply(self.shape, self.spacing))

    @property
    def voxel_volume(self) -> float:
        return float(abs(np.linalg.det(self.steps)))

    @property
    def centre(self) -> Array:
        return self.to_patient((np.array(self.shape) - 1) / 2)

    @property
    def corners(self) -> Array:
        """The eight outer corners, in patient space."""
        return self.to_patient(list(product(*((-0.5, size - 0.5) for size in self.shape))))

    @property
    def tilt_degrees(self) -> float:
        """The largest angle between an array axis and the nearest patient axis."""
        return float(np.degrees(np.arccos(min(1.0, np.abs(self.axes).max(axis=0).min()))))

    def to_patient(self, indices: ArrayLike) -> Array:
        return np.asarray(np.asarray(indices) @ self.steps.T + self.origin)

    def to_index(self, points: ArrayLike) -> Array:
        return np.asarray(np.subtract(points, self.origin) @ np.linalg.inv(self.steps).T)

    def crop(self, box: Box) -> Grid:
        """The grid of ``box``, which may reach outside."""
        return Grid(box.shape, self.spacing, floats(self.to_patient(box.start)), self.direction)

    def cover(self, other: Grid) -> Box:
        """The box of this grid's voxels that ``other`` touches. It may reach outside."""
        edges = self.to_index(other.corners) + 0.5
        start = np.floor(edges.min(axis=0) + INDEX_TOLERANCE)
        stop = np.ceil(edges.max(axis=0) - INDEX_TOLERANCE)
        return Box(ints(start), ints(np.maximum(stop, start + 1)))

    def distance_to(self, other: Grid) -> float:
        """How far apart, at most, the same voxel lies in two grids of one shape."""
        return float(np.linalg.norm(self.corners - other.corners, axis=1).max())

    def axial(self) -> Grid:
        """The same voxels, with axes ordered and flipped as in an axial scan."""
        order, flipped = self._axial_layout()
        if order == [0, 1, 2] and not flipped.any():
            return self
        first = np.zeros(3)
        first[order] = np.where(flipped, np.take(self.shape, order) - 1, 0)
        steps = self.steps[:, order] * np.where(flipped, -1, 1)
        return Grid.from_steps(np.take(self.shape, order), steps, self.to_patient(first))

    def _axial_layout(self) -> tuple[list[int], Array]:
        order, flipped = _nearest_axes(tuple(map(tuple, self.direction)))
        return list(order), np.array(flipped)


@lru_cache(maxsize=256)
def _nearest_axes(direction: tuple[tuple[float, ...], ...]) -> tuple[list[int], list[bool]]:
    alignment = PATIENT_AXES.T @ np.array(direction, float).T
    order = max(
        map(list, permutations(range(3))), key=lambda axes: np.abs(alignment[:, axes]).trace()
    )
    return order, (alignment[:, order].diagonal() < 0).tolist()


@dataclass(frozen=True)
class Volume:
    """A 3D array and its place in the patient."""

    array: Array
    grid: Grid

    def __post_init__(self) -> None:
        if self.array.shape != tuple(self.grid.shape):
            raise InputError(f"an array of shape {self.array.shape} is not on {self.grid.shape}")

    def crop(self, box: Box) -> Volume:
        return Volume(self.array[box.slices], self.grid.crop(box))

    def axial(self) -> Volume:
        """A view with axes ordered and flipped as in an axial scan."""
        order, flipped = self.grid._axial_layout()
        array = np.flip(self.array.transpose(order), tuple(np.flatnonzero(flipped)))
        return Volume(array, self.grid.axial())
