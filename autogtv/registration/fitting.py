"""Rigid and deformable registration, with the elastix in SimpleITK."""

from collections.abc import Mapping, Sequence

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import maximum_filter

from autogtv.errors import InputError
from autogtv.geometry import Array, Grid, Volume
from autogtv.io.itk import to_itk
from autogtv.plan import AIR_HU
from autogtv.preprocessing.body import TISSUE_ABOVE_HU
from autogtv.preprocessing.motion import Motion
from autogtv.registration.images import bare_body, coarse, upright_grid
from autogtv.registration.judging import bone_dice
from autogtv.registration.search import likely_shifts

Settings = Mapping[str, Sequence[object]]

FIELD_MM = 6.0
BONE_DICE_SLACK = 0.02
NEAR_BODY_VOXELS = 7
_COMMON: Settings = {
    "Registration": ["MultiMetricMultiResolutionRegistration"],
    "Optimizer": ["AdaptiveStochasticGradientDescent"],
    "ImageSampler": ["RandomCoordinate"],
    "NewSamplesEveryIteration": ["true"],
    "NumberOfSpatialSamples": [2048],
    "MaximumNumberOfSamplingAttempts": [8],
    "RequiredRatioOfValidSamples": [0.05],
    "FixedImagePyramid": ["FixedSmoothingImagePyramid"],
    "MovingImagePyramid": ["MovingSmoothingImagePyramid"],
    "Interpolator": ["LinearInterpolator"],
    "NumberOfResolutions": [3],
    "AutomaticParameterEstimation": ["true"],
    # SimpleITK always makes the result image, which is not used.
    "ResampleInterpolator": ["FinalNearestNeighborInterpolator"],
}
_RIGID: Settings = {
    "Transform": ["EulerTransform"],
    "Metric": ["AdvancedMattesMutualInformation"],
    "AutomaticScalesEstimation": ["true"],
    "AutomaticTransformInitialization": ["false"],
    "MaximumNumberOfIterations": [250],
}
_DEFORMABLE: Settings = {
    "Transform": ["BSplineTransform"],
    "Metric": ["AdvancedMattesMutualInformation", "TransformBendingEnergyPenalty"],
    "Metric0Weight": [1],
    "Metric1Weight": [50],
    "ASGDParameterEstimationMethod": ["DisplacementDistribution"],  # Faster for many parameters.
    "MaximumStepLength": [1.5],
    "FinalGridSpacingInPhysicalUnits": [30],
    "GridSpacingSchedule": [3, 2, 1],
    "MaximumNumberOfIterations": [300],
}


def register_cts(fixed_ct: Volume, moving_ct: Volume) -> Motion:
    """Rigid from each likely start; from the one whose bones meet best, a smooth bend."""
    fixed, moving = bare_body(fixed_ct), bare_body(moving_ct)
    fits, failure = [], None
    for shift in likely_shifts(fixed, moving):
        try:
            fits.append(_fit_rigid(fixed, moving, shift, TISSUE_ABOVE_HU))
        except InputError as error:
            failure = error
    if not fits:
        raise failure or InputError("the two CTs cannot be registered.")
    rigid = max(fits, key=lambda fit: bone_dice(fixed, moving, fit) or 0)
    fitted = _fit(fixed, rigid.placed(moving), TISSUE_ABOVE_HU, _DEFORMABLE)
    bent = Motion(rigid.matrix, _bend(fitted, fixed.grid))
    before, after = (bone_dice(fixed, moving, fit) or 0 for fit in (rigid, bent))
    return bent if after >= before - BONE_DICE_SLACK else rigid


def register_rigidly(fixed_scan: Volume, moving_scan: Volume) -> Motion:
    """For an MR and another scan, which have no bone in common to search by."""
    fixed, moving = (
        coarse(scan, min(0, max(AIR_HU, scan.array.min()))) for scan in (fixed_scan, moving_scan)
    )
    levels = [(scan.array.min() + scan.array.mean()) / 2 for scan in (fixed, moving)]
    first, second = (
        scan.grid.to_patient(np.argwhere(scan.array > level).mean(axis=0))
        for scan, level in zip((fixed, moving), levels, strict=True)
    )
    return _fit_rigid(fixed, moving, second - first, levels[0])


def _fit_rigid(fixed: Volume, moving: Volume, shift: Array, body_above: float) -> Motion:
    start = np.eye(4)
    start[:3, 3] = shift
    fitted = _fit(fixed, Motion(start).placed(moving), body_above, _RIGID)
    *angles, x, y, z = fitted["TransformParameters"]
    centre = fitted["CenterOfRotationPoint"]
    euler = sitk.Euler3DTransform(centre, *angles, (x, y, z))
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(euler.GetMatrix(), (3, 3))
    matrix[:3, 3] = euler.TransformPoint((0, 0, 0))
    return Motion(start @ matrix)


def _bend(fitted: dict[str, list[float]], fixed: Grid) -> tuple[Grid, Array]:
    spline = sitk.BSplineTransform(3)
    # elastix lists a direction by columns, but the fixed scan is upright, so it makes no odds.
    names = ("GridSize", "GridOrigin", "GridSpacing", "GridDirection")
    spline.SetFixedParameters([value for name in names for value in fitted[name]])
    spline.SetParameters(fitted["TransformParameters"])
    grid = upright_grid(fixed, FIELD_MM)
    size, spacing, origin, direction = grid.to_xyz()
    field = sitk.TransformToDisplacementField(
        spline, sitk.sitkVectorFloat64, size, origin, spacing, direction
    )
    return grid, sitk.GetArrayFromImage(field)


def _fit(
    fixed: Volume, moving: Volume, body_above: float, settings: Settings
) -> dict[str, list[float]]:
    near_body = maximum_filter(fixed.array > body_above, NEAR_BODY_VOXELS)
    # Only where both were scanned, so that no sample is drawn in vain.
    shared = np.zeros_like(near_body)
    if box := fixed.grid.cover(moving.grid).overlap(fixed.grid.box):
        shared[box.slices] = near_body[box.slices]
    elastix = sitk.ElastixImageFilter()
    elastix.SetFixedImage(to_itk(fixed))
    elastix.SetMovingImage(to_itk(moving))
    elastix.SetFixedMask(to_itk(Volume(shared.view(np.uint8), fixed.grid)))
    parameters = sitk.ParameterMap()
    for name, values in {**_COMMON, **settings}.items():
        parameters[name] = [str(value) for value in values]
    elastix.SetParameterMap(parameters)
    elastix.LogToConsoleOff()
    elastix.RemoveOutputDirectory()  # Or it would write into the current folder.
    try:
        elastix.Execute()
    except RuntimeError as error:
        raise InputError(
            "the scans cannot be registered: they seem not to show the same part of the body. "
            "Register them in the planning system, and export that registration too."
        ) from error
    fitted = dict(elastix.GetTransformParameterMap()[0].items())
    numbers = ("TransformParameters", "CenterOfRotationPoint", "Grid")
    return {k: [float(v) for v in fitted[k]] for k in fitted if k.startswith(numbers)}
