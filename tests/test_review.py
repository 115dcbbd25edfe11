import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from PIL import Image, ImageColor

import autogtv
from autogtv.evaluation.review import Evidence, review_contour
from autogtv.geometry import Box, Grid, Volume
from autogtv.inference.tiling import TiledEnsemble
from autogtv.io.itk import to_itk
from autogtv.report.overlay import COLOURS, PIXELS, draw_overlay
from tests.support import CT_GRID, ball_scan, small_plan, voxels
from tests.test_geometry import from_itk
from tests.test_prediction import Shift

FINE_GRID = Grid((40, 64, 56), (2.0, 1.25, 1.5), CT_GRID.origin)


def flags(predictor, ct, pet):
    return {flag.kind for flag in predictor.contour([ct, pet]).review.flags}


def test_each_flag_is_raised_by_its_cause_alone(predictor):
    ct, pet, _ = ball_scan(9, centres=np.zeros((1, 3)), radius=11)
    assert flags(predictor, ct, pet) == set()
    assert flags(predictor, ct, Volume(pet.array.clip(0, 1.01), pet.grid)) == {"nothing_found"}
    assert flags(predictor, *ball_scan(9, centres=np.zeros((1, 3)), radius=22)[:2]) == {"volume"}
    assert flags(predictor, ball_scan(9, ct_grid=FINE_GRID)[0], pet) == {"spacing"}
    assert "intensity" in flags(predictor, ct, Volume(pet.array * 2, pet.grid))
    assert "edge" in flags(predictor, ct.crop(Box((0, 0, 0), (11, 32, 28))), pet)
    assert "coverage" in flags(predictor, ct, pet.crop(Box((0, 0, 0), (5, 18, 20))))


def test_disagreement_is_one_less_the_dice_between_folds(predictor):
    image = np.random.default_rng(0).normal(size=(1, 20, 30, 25)).astype(np.float16)
    ensemble = TiledEnsemble(small_plan(), [Shift(0), Shift(-1)], torch.device("cpu"))
    first, second = (image > 0).sum(), (image > 1).sum()
    (score,) = ensemble.predict(image).disagreement
    assert score == pytest.approx(1 - 2 * second / (first + second), abs=1e-3)
    *volumes, labels = ball_scan(3)
    evidence = Evidence(labels, predictor.channels, volumes, {"GTV": score}, {})
    assert [flag.kind for flag in review_contour("a", "", predictor.plan, evidence).flags] == [
        "disagreement"
    ]


def test_each_contour_comes_with_notes_a_picture_and_maps_on_request(trained):
    labels = voxels(autogtv.predict(output="out", probabilities=True, uncertainty=True)["new0"])
    notes = json.loads(Path("out/new0.json").read_text())
    probability, entropy = (
        voxels("out/probabilities/1_GTV/new0.nii.gz"),
        voxels("out/uncertainty/new0.nii.gz"),
    )
    assert notes["targets"]["GTV"]["volume_cm3"] == pytest.approx(labels.sum() * 0.03)
    assert notes["disagreement"] is None
    assert np.array_equal(probability > 0.5, labels > 0)
    assert entropy[np.abs(probability - 0.5) < 0.1].min() > 0.97
    assert entropy[probability == 0].max() == 0
    assert Image.open("out/new0.png").width == 3 * PIXELS


@pytest.mark.parametrize("order", ["LPS", "RAI", "SLA"])
def test_pictures_are_the_right_way_round_whatever_the_file(predictor, order):
    """The reference is the whole body; the prediction lies to its left, front and top."""
    ct, pet, lesion = ball_scan(0, centres=np.array([[9, -9, 9]]), radius=16)
    body = Volume((ct.array > -500).astype(np.uint8), ct.grid)
    ct, lesion, body = (from_itk(sitk.DICOMOrient(to_itk(v), order)) for v in (ct, lesion, body))
    scan = list(zip(predictor.channels, (ct, pet), strict=True))
    with_lesion, without = (
        np.array(draw_overlay(scan, predictor.plan.targets, found, body))[:PIXELS]
        for found in (lesion, Volume(lesion.array * 0, lesion.grid))
    )
    outline = (with_lesion == ImageColor.getrgb(COLOURS[0])).all(-1) & (with_lesion != without).any(
        -1
    )
    centres = [np.argwhere(panel).mean(axis=0) - PIXELS / 2 for panel in np.hsplit(outline, 3)]
    up_right, up_left = [-1, 1], [-1, -1]
    assert np.sign(centres).tolist() == [up_right, up_right, up_left]
