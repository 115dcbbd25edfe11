from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from autogtv.geometry import PATIENT_AXES, Box, Boxed, Grid, Volume
from autogtv.io.itk import to_itk
from autogtv.preprocessing.preparation import prepare_case, prepare_image
from autogtv.preprocessing.resampling import resample, resample_through
from autogtv.preprocessing.restoration import restore_labels
from autogtv.probabilities import CERTAIN, place
from autogtv.targets import Target
from tests.support import centroid, dice, distance, small_plan

ORIENTATIONS = [
    "".join(code) for axes in permutations(["LR", "PA", "SI"]) for code in product(*axes)
]
spacings = st.tuples(*[st.floats(0.7, 3)] * 3)
angles = st.tuples(*[st.floats(-180, 180)] * 3)


def from_itk(image):
    grid = Grid.from_xyz(
        image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection()
    )
    return Volume(sitk.GetArrayFromImage(image), grid)


def turned_grid(spacing, degrees, extent=60):
    steps = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ PATIENT_AXES * spacing
    shape = np.ceil(extent / np.array(spacing))
    return Grid.from_steps(shape, steps, -steps @ ((shape - 1) / 2))


@given(spacings, angles)
def test_points_agree_with_itk(spacing, degrees):
    grid = turned_grid(spacing, degrees, 10)
    image = to_itk(Volume(np.zeros(grid.shape, np.uint8), grid))
    point = image.TransformContinuousIndexToPhysicalPoint((3.0, 2.0, 1.0))
    assert grid.to_patient((1, 2, 3)) == pytest.approx(point)
    assert grid.to_index(point) == pytest.approx((1, 2, 3))


def test_all_48_orientations_give_one_axial_volume():
    original = Volume(np.arange(60.0).reshape(3, 4, 5), Grid((3, 4, 5), (3, 2, 1), (7, -8, 9)))
    assert len(ORIENTATIONS) == 48
    for code in ORIENTATIONS:
        axial = from_itk(sitk.DICOMOrient(to_itk(original), code)).axial()
        assert np.array_equal(axial.array, original.array)
        assert axial.grid.distance_to(original.grid) < 1e-9


@given(spacings, angles, st.floats(0.8, 9))
def test_resampling_keeps_a_ramp_in_space(spacing, degrees, side):
    def ramp(grid):
        return grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)) @ [1.0, -2.0, 0.5]

    source, target = turned_grid(spacing, degrees, 70), turned_grid((side,) * 3, (0, 0, 0), 20)
    assert resample(Volume(ramp(source), source), target) == pytest.approx(ramp(target), abs=1e-3)


@pytest.mark.parametrize("at", range(18, 26))
def test_a_single_voxel_is_not_lost_between_coarse_voxels(at):
    array = np.zeros((48, 48, 48), np.float32)
    array[at, at, at] = 1e4
    assert (
        resample(Volume(array, Grid(array.shape, (1, 1, 1))), Grid((8, 8, 8), (6, 6, 6))).max() > 0
    )


@given(spacings, angles, st.floats(1, 3.5))
def test_preparing_and_restoring_gives_the_label_back(spacing, degrees, side):
    grid = turned_grid(spacing, degrees)
    labels = Volume((distance(grid, (5, -4, 3)) < 15).astype(np.uint8), grid)
    image = Volume(1.0 + labels.array, grid)
    plan = small_plan(spacing=(side,) * 3)
    _, working = prepare_image(plan, [image])
    case = prepare_case(plan, [image], labels)
    maps = [Boxed(t.box, t.values * np.uint16(CERTAIN // 255)) for t in case.targets]
    restored = restore_labels(plan.targets, [place(maps, working)], grid)
    assert dice(restored.array > 0, labels.array > 0) > 0.96
    assert centroid(restored) == pytest.approx(centroid(labels), abs=0.3)


@given(st.tuples(*[st.tuples(st.integers(0, 5), st.integers(0, 5))] * 3), st.floats(1, 2))
def test_padding_moves_neither_the_working_grid_nor_the_values(pads, side):
    array = np.random.default_rng(0).uniform(1, 2, (9, 10, 11))
    volume = Volume(array, Grid(array.shape, (1, 1, 1)))
    before, after = np.transpose(pads)
    box = Box(tuple(-before), tuple(array.shape + after))
    plan = small_plan(spacing=(side,) * 3)
    image, grid = prepare_image(plan, [volume])
    padded, padded_grid = prepare_image(plan, [Volume(np.pad(array, pads), volume.grid.crop(box))])
    assert grid.distance_to(padded_grid) < 1e-6
    assert padded == pytest.approx(image, abs=0.01)


def restored_line(targets, *probabilities):
    grid = Grid((1, 1, len(probabilities[0])), (1, 1, 1))
    maps = [Volume(np.reshape(p, grid.shape) * CERTAIN / 100, grid) for p in probabilities]
    return restore_labels(targets, [maps], grid).array.ravel().tolist()


def test_no_gap_opens_where_two_targets_meet():
    targets = [
        Target(name="a", values=[1], written_as=1),
        Target(name="b", values=[400], written_as=400),
    ]
    assert restored_line(targets, [90, 48, 45, 0, 40], [0, 45, 48, 90, 0]) == [1, 1, 400, 400, 0]


def test_an_inner_target_is_written_over_the_outer():
    targets = [
        Target(name="CTV", values=[1, 2], written_as=1),
        Target(name="GTV", values=[2], written_as=2),
    ]
    assert restored_line(targets, [99, 99, 20], [10, 60, 10]) == [1, 2, 0]


@given(st.integers(0, 2**32 - 1))
def test_resampling_axis_by_axis_agrees_with_simpleitk(seed):
    random = np.random.default_rng(seed)

    def grid(spacing):
        axes = np.eye(3)[random.permutation(3)] * random.choice([-1, 1], 3)
        shape = random.integers(1, 20, 3)
        steps = axes * spacing
        return Grid.from_steps(shape, steps, random.normal(0, 3, 3) - steps @ shape / 2)

    source, target = grid(random.uniform(1, 3, 3)), grid(random.uniform(0.4, 1.9, 3))
    volume = Volume(random.normal(size=source.shape), source)
    theirs = resample_through(volume, target, sitk.Transform(), -9)
    assert np.abs(resample(volume, target, -9) - theirs).max() < 1e-4
