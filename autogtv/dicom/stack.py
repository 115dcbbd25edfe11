"""Where the slices of a series lie: in parallel, but maybe unevenly spaced, or sheared by tilt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autogtv.dicom.files import reading
from autogtv.dicom.frames import Frame
from autogtv.geometry import INDEX_TOLERANCE, Array, Box, Grid, Volume, floats
from autogtv.io.images import check_size
from autogtv.preprocessing.resampling import resample_labels

REGULAR_MM = 0.1
MAX_SKEW = 0.01


def plane_steps(frame: Frame) -> Array:
    """Columns: the unit normal, the step to the next row, and the step to the next column."""
    with reading(frame.path):
        across, down = frame.numbers("ImageOrientationPatient", 6).reshape(2, 3)
        between_rows, between_columns = frame.numbers("PixelSpacing", 2)
        lengths = np.linalg.norm([across, down], axis=1)
        if max(abs(across @ down), *abs(lengths - 1)) > MAX_SKEW:
            raise ValueError("its rows and columns are not at right angles")
        if not (frame.header.get("Rows") and frame.header.get("Columns")):
            raise ValueError("it gives no number of rows or columns")
        if min(between_rows, between_columns) <= 0:
            raise ValueError("its PixelSpacing is not above 0")
    # The cosines are stored with few digits, and other programs want them exactly orthonormal.
    across = across / lengths[0]
    down = down - (down @ across) * across
    down /= np.linalg.norm(down)
    return np.column_stack([np.cross(across, down), down * between_rows, across * between_columns])


def corner_of(frame: Frame) -> Array:
    with reading(frame.path):
        return frame.numbers("ImagePositionPatient", 3)


@dataclass(frozen=True, eq=False)
class Stack:
    """``corners`` are the slices' first pixels, in order along the normal of ``steps``.

    An array "on the slices" is indexed (slice, row, column), as the files store it.
    """

    size: tuple[int, int]
    steps: Array
    corners: Array

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> "Stack":
        header = frames[0].header
        corners = np.array([corner_of(frame) for frame in frames])
        return cls((int(header.Rows), int(header.Columns)), plane_steps(frames[0]), corners)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.corners), *self.size

    @property
    def normal(self) -> Array:
        return self.steps[:, 0]

    @cached_property
    def depths(self) -> Array:
        return np.asarray(self.corners @ self.normal)

    def plane(self, number: int) -> Grid:
        """One slice, taken as 1 mm thick."""
        return Grid.from_steps((1, *self.size), self.steps, self.corners[number])

    def nearest(self, depths: Array) -> tuple[Array, Array]:
        """The slice nearest to each depth, and the distance in halves of the gap on that side."""
        gaps = np.diff(self.depths)
        numbers = np.searchsorted(self.depths[:-1] + gaps / 2, depths)
        offsets = depths - self.depths[numbers]
        return numbers, 2 * np.abs(offsets) / gaps[(numbers - (offsets < 0)).clip(0, len(gaps) - 1)]

    @cached_property
    def grid(self) -> Grid:
        """Regular and square-cornered, as image files need. The slices themselves if they are."""
        depths, gaps = self.depths, np.diff(self.depths)
        step, first, count = float(gaps.mean()), depths[0], len(depths)
        if np.abs(first + step * np.arange(count) - depths).max() > REGULAR_MM:
            # The finest slices that make a fair part of the scan keep their own planes.
            finest = np.abs(gaps - np.quantile(gaps, 0.1, method="lower")) <= REGULAR_MM
            step, anchor = float(gaps[finest].mean()), depths[finest.argmax()]
            first = anchor - step * np.ceil((anchor - depths[0]) / step - 0.5)
            count = int(np.ceil((depths[-1] - first) / step + 0.5))
        drift = (self.corners - self.corners[0]) @ np.linalg.inv(self.steps).T[:, 1:]
        pixel = np.linalg.norm(self.steps[:, 1:], axis=0)
        drift = drift * (np.abs(drift).max(axis=0) * pixel > REGULAR_MM)
        low, high = np.floor(drift.min(axis=0)), np.ceil(drift.max(axis=0))
        origin = self.corners[0] + self.steps @ [first - depths[0], *low]
        shape = (count, *(self.size + high - low))
        grid = Grid.from_steps(shape, self.steps * [step, 1, 1], floats(origin))
        check_size(grid, 1, "the series")
        return grid

    @cached_property
    def is_regular(self) -> bool:
        if self.grid.shape != self.shape:
            return False
        planes = self.grid.to_patient(np.arange(len(self.corners))[:, None] * [1, 0, 0])
        return bool(np.abs(planes - self.corners).max() <= 2 * REGULAR_MM)

    def image_volume(self, values: Array, outside: float) -> Volume:
        """An image on the slices, interpolated by true position."""
        if self.is_regular:
            return Volume(values, self.grid)
        from scipy.ndimage import affine_transform

        array, places = np.empty(self.grid.shape, np.float32), self._places

        def placed(number: int) -> Array:
            size, shift = self.grid.shape[1:], -places[number, 1:]
            moved: Array = affine_transform(
                values[number], np.eye(2), shift, size, np.float32, 1, "grid-constant", outside
            )
            return moved

        between = np.interp(np.arange(len(array)), places[:, 0], np.arange(len(places)))
        for plane, place in zip(array, between, strict=True):
            below = int(place + INDEX_TOLERANCE)
            plane[...] = placed(below)
            if (share := place - below) > INDEX_TOLERANCE:
                plane += share * (placed(below + 1) - plane)
        return Volume(array, self.grid)

    def label_volume(self, labels: Array) -> Volume:
        """Labels on the slices, each plane taking its nearest. ``sample`` undoes it exactly."""
        if self.is_regular:
            return Volume(labels, self.grid)
        array, windows = np.zeros(self.grid.shape, labels.dtype), self._windows()
        planes = self.grid.to_patient(np.arange(len(array))[:, None] * [1, 0, 0]) @ self.normal
        numbers, _ = self.nearest(planes)
        numbers[[window[0] for window in windows]] = range(len(windows))
        for plane, number in zip(array, numbers, strict=True):
            plane[windows[number][1:]] = labels[number]
        return Volume(array, self.grid)

    def sample(self, labels: Volume) -> Array:
        """Labels from any grid, at the centres of the slices' pixels."""
        if labels.grid.shape == self.grid.shape and labels.grid.distance_to(self.grid) < REGULAR_MM:
            if self.is_regular:
                return labels.array
            return np.stack([labels.array[window] for window in self._windows()])
        array = np.zeros(self.shape, labels.array.dtype)
        if box := Box.around(labels.array):
            part = labels.crop(box)
            for number in range(len(array)):
                plane = self.plane(number)
                if shared := plane.cover(part.grid).overlap(plane.box):
                    array[number][shared.slices[1:]] = resample_labels(part, plane.crop(shared))[0]
        return array

    @property
    def _places(self) -> Array:
        return self.grid.to_index(self.corners)

    def _windows(self) -> list[tuple[int, slice, slice]]:
        """Where each slice lies in the grid, to the nearest voxel."""
        most = np.subtract(self.grid.shape, (1, *self.size))
        places = np.floor(self._places + 0.5).astype(int).clip(0, most).tolist()
        rows, columns = self.size
        return [(z, slice(y, y + rows), slice(x, x + columns)) for z, y, x in places]
