"""Where the points of one scan lie in another."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from autogtv.geometry import Array, Grid, Volume
from autogtv.io.itk import placed_image
from autogtv.preprocessing.resampling import resample, resample_through


@dataclass(frozen=True, eq=False)
class Motion:
    """A point of the fixed scan is moved by ``bend``, and then by the 4 x 4 ``matrix``.

    ``bend`` holds an LPS offset for each voxel of its grid, and none outside.
    """

    matrix: Array
    bend: tuple[Grid, Array] | None = None

    @property
    def degrees(self) -> float:
        return float(np.degrees(np.arccos(np.clip((self.matrix[:3, :3].trace() - 1) / 2, -1, 1))))

    def apply(self, points: Array) -> Array:
        transform = self._transform()
        return np.array([transform.TransformPoint(point) for point in points.tolist()])

    def place(self, grid: Grid) -> Grid:
        """A grid of the moving scan in the fixed scan's space, by the matrix alone."""
        back = np.linalg.inv(self.matrix)
        origin = back[:3, :3] @ grid.origin + back[:3, 3]
        return Grid.from_steps(grid.shape, back[:3, :3] @ grid.steps, origin)

    def placed(self, volume: Volume) -> Volume:
        return Volume(volume.array, self.place(volume.grid))

    def resample(self, volume: Volume, grid: Grid, outside: float = 0.0) -> Array:
        """The moving scan on a grid of the fixed one, interpolated once."""
        if self.bend is None:
            return resample(self.placed(volume), grid, outside)
        return resample_through(volume, grid, self._transform(), outside)

    def jacobians(self) -> Volume | None:
        """How much the bend swells each voxel. At or below zero, it folds space."""
        if self.bend is None or min(self.bend[0].shape) < 2:
            return None
        grid, offsets = self.bend
        slopes = np.stack([np.gradient(offsets, axis=axis) for axis in range(3)], axis=-1)
        return Volume(np.linalg.det(slopes + grid.steps) / np.linalg.det(grid.steps), grid)

    def _transform(self) -> sitk.Transform:
        steps: list[sitk.Transform] = [
            sitk.AffineTransform(self.matrix[:3, :3].ravel(), self.matrix[:3, 3])
        ]
        if self.bend:
            grid, offsets = self.bend
            steps.append(sitk.DisplacementFieldTransform(placed_image(offsets.astype(float), grid)))
        return sitk.CompositeTransform(steps)  # The last one acts first.
