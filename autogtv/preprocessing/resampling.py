"""Moving volumes between grids, in patient space."""

import numpy as np
import SimpleITK as sitk

from autogtv.geometry import INDEX_TOLERANCE, Array, Grid, Volume
from autogtv.io.itk import to_itk


def resample(volume: Volume, grid: Grid, outside: float = 0.0) -> Array:
    """Linear interpolation to float32, averaged first where ``grid`` is much coarser."""
    volume = volume.axial()
    # Linear interpolation spans two voxels; binning supplies the rest, so nothing falls between.
    ratio = np.divide(grid.axial().spacing, volume.grid.spacing)
    bins = np.ceil(ratio / 2 - INDEX_TOLERANCE).clip(1, volume.grid.shape).astype(int)
    needed = volume.grid.cover(grid).grown(bins).overlap(volume.grid.box)
    if needed is None:
        return np.full(grid.shape, outside, np.float32)
    volume = volume.crop(needed)
    if bins.max() == 1:
        return _sample(to_itk(volume), grid, sitk.sitkLinear, outside, sitk.sitkFloat32)
    # Bins count from the corner of ``grid``, so that they do not move when a scan is padded.
    before = (-np.array(volume.grid.cover(grid).start)) % bins
    after = -(before + needed.shape) % bins
    image = sitk.ZeroFluxNeumannPad(to_itk(volume), before[::-1].tolist(), after[::-1].tolist())
    image = sitk.BinShrink(image, bins[::-1].tolist())
    return _sample(image, grid, sitk.sitkLinear, outside, sitk.sitkFloat32)


def resample_through(
    volume: Volume, grid: Grid, transform: sitk.Transform, outside: float
) -> Array:
    """``transform`` leads from ``grid`` into the volume."""
    return _sample(to_itk(volume), grid, sitk.sitkLinear, outside, sitk.sitkFloat32, transform)


def resample_labels(labels: Volume, grid: Grid) -> Array:
    """The nearest label at each voxel of ``grid``."""
    return _sample(to_itk(labels), grid, sitk.sitkNearestNeighbor, 0, sitk.sitkUnknown)


def _sample(
    image: sitk.Image,
    grid: Grid,
    interpolator: int,
    outside: float,
    pixel: int,
    transform: sitk.Transform | None = None,
) -> Array:
    size, spacing, origin, direction = grid.to_xyz()
    sampled = sitk.Resample(
        image,
        size,
        transform or sitk.Transform(),
        interpolator,
        origin,
        spacing,
        direction,
        outside,
        pixel,
    )
    return np.asarray(sitk.GetArrayFromImage(sampled))
