"""Moving volumes between grids, in patient space."""

import numpy as np
import SimpleITK as sitk

from autogtv.geometry import INDEX_TOLERANCE, Array, Grid, Volume, ints
from autogtv.io.itk import to_itk
from autogtv.preprocessing.separable import Taps, apply_taps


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
    # Bins count from the corner of ``grid``, so that they do not move when a scan is padded.
    before = (-np.array(volume.grid.cover(grid).start)) % bins
    steps = np.linalg.solve(volume.grid.steps, grid.axial().steps)
    if np.abs((steps - np.diag(steps.diagonal())) * grid.axial().shape).max() < INDEX_TOLERANCE:
        return _resample_parallel(volume, grid, outside, bins, before)
    if bins.max() > 1:
        volume = _binned(volume, bins, before)
    return _sample(to_itk(volume), grid, sitk.sitkLinear, outside, sitk.sitkFloat32)


def _resample_parallel(
    volume: Volume, grid: Grid, outside: float, bins: Array, before: Array
) -> Array:
    result = Volume(np.empty(grid.shape, np.float32), grid)
    upright = result.axial()
    first = volume.grid.to_index(upright.grid.origin)
    ratio = np.divide(upright.grid.spacing, volume.grid.spacing)
    taps, inside = [], []
    for axis, size in enumerate(volume.grid.shape):
        places = first[axis] + ratio[axis] * np.arange(upright.grid.shape[axis])
        inside.append(slice(*np.searchsorted(places.round(6), [-0.5, size - 0.5])))
        taps.append(Taps.at(places[inside[-1]], size, bins[axis], before[axis]))
    window = upright.array[tuple(inside)]
    if window.size < result.array.size:
        result.array.fill(outside)
    if window.size:
        apply_taps(volume.array, taps, window)
    return result.array


def _binned(volume: Volume, bins: Array, before: Array) -> Volume:
    shape, first = -(-(before + volume.grid.shape) // bins), (bins - 1) / 2 - before
    taps = [
        Taps.at(first[axis] + bins[axis] * np.arange(shape[axis]), size, bins[axis], before[axis])
        for axis, size in enumerate(volume.grid.shape)
    ]
    array = np.empty(ints(shape), np.float32)
    apply_taps(volume.array, taps, array)
    return Volume(
        array, Grid.from_steps(shape, volume.grid.steps * bins, volume.grid.to_patient(first))
    )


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
