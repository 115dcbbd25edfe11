"""Metrics against known values, and against MONAI, DeepMind's surface-distance, acvl and SciPy."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.stats
import surface_distance
import torch
from acvl_utils.instance_segmentation.instance_matching import match_instances_dice
from hypothesis import given
from hypothesis import strategies as st
from monai import metrics as monai
from scipy import ndimage

from autogtv.evaluation.metrics import count_lesions
from autogtv.evaluation.metrics import measure as measure_pair
from autogtv.evaluation.packing import Pair
from autogtv.evaluation.statistics import paired, spread
from autogtv.geometry import Grid
from tests.support import distance

seeds = st.integers(0, 10_000)
spacings = st.tuples(*[st.floats(0.6, 4)] * 3)


def measure(reference, predicted, grid, tolerance):
    return measure_pair(Pair.whole(reference, predicted), grid, tolerance)


def blobs(seed, above=70):
    noise = np.random.default_rng(seed).normal(size=(3, 18, 20, 22))
    shared, first, second = ndimage.gaussian_filter(noise, (0, 1.5, 1.5, 1.5))
    return [f > np.percentile(f, above) for f in (2 * shared + first, 2 * shared + second)]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(seeds, spacings, st.sampled_from([70, 99.5]))
def test_distances_equal_monais(seed, spacing, above):
    reference, predicted = blobs(seed, above)
    ours = measure(reference, predicted, Grid(reference.shape, spacing), 2.3456)
    g, p = (torch.from_numpy(mask)[None, None] for mask in (reference, predicted))
    options = {"include_background": True, "spacing": spacing}
    directed = [
        monai.compute_average_surface_distance(*pair, **options) for pair in ((p, g), (g, p))
    ]
    theirs = {
        "Dice": monai.compute_dice(p, g),
        "IoU": monai.compute_iou(p, g),
        "HD": monai.compute_hausdorff_distance(p, g, **options),
        "HD95": monai.compute_hausdorff_distance(p, g, percentile=95, **options),
        "MSD": sum(directed) / 2,
        "SurfaceDice": monai.compute_surface_dice(p, g, [2.3456], **options),
    }
    for name, value in theirs.items():
        assert ours[name] == pytest.approx(value.item(), rel=1e-4), name


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(15))
def test_distances_are_within_a_voxel_of_deepminds(seed):
    random, grid = np.random.default_rng(seed), Grid((30, 50, 50), (2, 1.2, 1.2))
    reference, predicted = (
        distance(grid, grid.centre + random.uniform(-4, 4, 3)) < random.uniform(14, 20)
        for _ in "ab"
    )
    ours = measure(reference, predicted, grid, 3)
    theirs = surface_distance.compute_surface_distances(reference, predicted, grid.spacing)
    average = np.mean(surface_distance.compute_average_surface_distance(theirs))
    assert ours["HD"] == pytest.approx(
        surface_distance.compute_robust_hausdorff(theirs, 100), abs=1.2
    )
    assert ours["HD95"] == pytest.approx(
        surface_distance.compute_robust_hausdorff(theirs, 95), abs=1.2
    )
    assert ours["MSD"] == pytest.approx(average, abs=0.8)
    assert ours["SurfaceDice"] == pytest.approx(
        surface_distance.compute_surface_dice_at_tolerance(theirs, 3), abs=0.15
    )


@given(seeds, spacings)
def test_leaving_out_empty_planes_changes_no_metric(seed, spacing):
    masks = np.random.default_rng(seed).random((2, 9, 10, 11)) < 0.006
    grid = Grid(masks.shape[1:], spacing)
    packed = measure(*masks, grid, 2)
    with patch.object(Pair, "packed", lambda pair: pair):
        assert packed == pytest.approx(measure(*masks, grid, 2), nan_ok=True)


def test_a_shifted_block():
    reference, predicted = np.zeros((2, 9, 20, 20), bool)
    reference[2:6, 5:15, 5:15] = predicted[2:6, 5:15, 7:17] = True
    found = measure(reference, predicted, Grid(reference.shape, (3, 1, 0.5)), 1)
    assert found["Dice"] == 0.8
    assert (found["TP"], found["FP"], found["FN"], found["TN"]) == (320, 80, 80, 3120)
    assert found["HD"] == found["CentroidShift"] == found["SurfaceDice"] == 1
    assert found["VolumeRef"] == pytest.approx(0.6)
    # In each of 4 slices: both sides of 10 mm, and 1 mm of the front and of the back.
    assert found["AddedPathLength"] == 4 * (2 * 10 + 2 * 1)


def test_empty_masks_are_undefined_and_not_zero():
    full, empty, grid = (
        np.ones((3, 3, 3), bool),
        np.zeros((3, 3, 3), bool),
        Grid((3, 3, 3), (1, 1, 1)),
    )
    missed, nothing = measure(full, empty, grid, 1), measure(empty, empty, grid, 1)
    assert missed["Dice"] == missed["SurfaceDice"] == missed["LesionRecall"] == 0
    assert np.isnan(
        [missed[name] for name in ("HD", "MSD", "CentroidShift", "LesionPrecision")]
    ).all()
    assert np.isnan([nothing[name] for name in ("Dice", "IoU", "HD95", "LesionF1")]).all()


@given(seeds)
def test_lesion_hits_equal_acvls(seed):
    masks = blobs(seed, above=94)
    numbered = [ndimage.label(mask, np.ones((3, 3, 3)), np.uint16) for mask in masks]
    matches = match_instances_dice(numbered[0][0], numbered[1][0], dice_cutoff=0.6 / 1.3 + 1e-9)
    hits = sum(true is not None and found is not None for true, found, *_ in matches)
    assert count_lesions(*masks) == (numbered[0][1], numbered[1][1], hits)


def test_an_iou_of_exactly_three_tenths_is_no_hit():
    line = np.arange(10).reshape(1, 1, 10)
    assert count_lesions(line < 10, line < 3) == (1, 1, 0)
    assert count_lesions(line < 10, line < 4) == (1, 1, 1)


def test_statistics_equal_scipys_and_count_the_undefined():
    first, second = np.random.default_rng(0).normal([[0.7], [0.65]], 0.1, (2, 40))
    found, test = spread([*first, np.nan]), paired([*first, np.nan], [*second, 0.5])
    interval = scipy.stats.bootstrap((first,), np.mean, method="percentile", rng=0)
    assert (found.n, found.undefined, test.n, test.undefined) == (40, 1, 40, 1)
    assert (found.mean, found.sd) == pytest.approx((first.mean(), scipy.stats.tstd(first)))
    assert (found.ci_low, found.ci_high) == pytest.approx(interval.confidence_interval, abs=0.003)
    assert test.t_test_p == pytest.approx(scipy.stats.ttest_rel(first, second).pvalue)
    assert test.wilcoxon_p == pytest.approx(scipy.stats.wilcoxon(first, second).pvalue)


def test_a_single_slice_is_measured_by_its_outline():
    grid = Grid((1, 60, 60), (3, 1, 1))
    found = measure(distance(grid, grid.centre) < 20, distance(grid, grid.centre) < 25, grid, 2)
    assert found["MSD"] == pytest.approx(5, abs=0.5)
    assert found["SurfaceDice"] == 0
