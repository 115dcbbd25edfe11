"""The couch, and the part of a long scan that is searched."""

from types import SimpleNamespace

import numpy as np
import pytest

import autogtv
from autogtv import Grid, Volume
from autogtv.planning.region import plan_region
from autogtv.preprocessing.body import find_body
from tests.support import describe, write_case

GRID = Grid((200, 70, 90), (5.0, 5.0, 5.0), (-222.5, -172.5, -950.0))
Z, Y, X = (
    index * 5.0 + start
    for index, start in zip(np.ogrid[GRID.box.slices], GRID.origin[::-1], strict=True)
)


def inside(centre, radii):
    return (
        sum(((axis - c) / r) ** 2 for axis, c, r in zip((X, Y, Z), centre, radii, strict=True)) <= 1
    )


def person(top=0, *, arms_up=False, lungs=True):
    """Head to thigh. The top of the head is at ``top``, and the back at y = 100."""
    body = inside((0, 0, top - 110), (75, 90, 110)) | inside((0, 10, top - 230), (55, 55, 90))
    body |= inside((0, 0, Z), (160, 100, 1)) & (top - 270 > Z)
    if arms_up:
        body |= (inside((120, 0, Z), (42, 42, 1)) | inside((-120, 0, Z), (42, 42, 1))) & (
            top - 280 < Z
        )
    ct = np.where(body, 40, -1000).astype(np.int16)
    ct[inside((0, 0, top - 80), (62, 76, 72))] = 800
    ct[inside((0, 0, top - 80), (52, 66, 62))] = 30
    for side in (-75, 75) * lungs:
        ct[inside((side, 0, top - 420), (55, 70, 120))] = -820
    return ct


def bounds(body):
    return body.grid.corners.min(axis=0), body.grid.corners.max(axis=0)


@pytest.mark.parametrize("couch", ["shell", "solid", "solid, prone"])
def test_the_couch_is_left_out(couch):
    ct = person()
    ct[:, 54:66, 1:-1] = np.where(Y[0, 54:66] > 100, 200, ct[:, 54:66, 1:-1])
    if couch == "shell":
        ct[:, 56:65, 2:-2] = -950
    if "prone" in couch:
        ct = ct[:, ::-1]
    low, high = bounds(find_body(Volume(ct, GRID), "HU"))
    assert (low[:2] >= [-185, -125]).all() and (high[:2] <= [185, 125]).all()  # noqa: PT018
    assert (low[:2] <= [-160, -100]).all() and (high[:2] >= [160, 100]).all()  # noqa: PT018


def test_arms_and_a_scan_of_tissue_alone_stay_whole():
    ct = person()
    ct[np.broadcast_to(inside((195, 60, Z), (25, 25, 1)) & (Z < -400), GRID.shape)] = 40
    assert bounds(find_body(Volume(ct, GRID), "HU"))[1][0] >= 220
    assert find_body(Volume(np.zeros(GRID.shape), GRID), "HU").grid.shape == GRID.shape


def heights(ct):
    body = find_body(Volume(ct, GRID), "HU")
    return {name: body.tissue.origin[2] + height for name, height in body.landmarks.items()}


def test_landmarks_do_not_depend_on_where_the_scan_ends():
    wanted = {"head": pytest.approx(-110, abs=8), "lungs": pytest.approx(-413, abs=8)}
    assert heights(person(-100)) == heights(person(-100, arms_up=True)) == wanted
    assert heights(person(150)) == {"lungs": pytest.approx(-163, abs=8)}
    assert heights(person(420)) == {}


def test_a_region_is_adopted_only_if_the_others_would_have_held_each_case():
    def region(*spans):
        return plan_region([SimpleNamespace(label_heights={"head": span}) for span in spans])

    usual = [(-230, -180), (-250, -200), (-220, -160), (-240, -190), (-210, -170)]
    assert region(*usual) == {"head": (-290, -120)}
    assert region(*usual[:4]) == region(*usual, (-600, -560)) == {}


def scan(top, *tumours, **options):
    ct = person(top, **options)
    hot = np.zeros(GRID.shape, bool)
    for depth, length in tumours:
        hot |= inside((10, 10, top - depth), (18, 18, length))
    pet = (ct > -500) + 7.0 * hot
    return (
        Volume(ct, GRID),
        Volume(pet.astype(np.float32), GRID),
        Volume(hot.astype(np.uint8), GRID),
    )


@pytest.fixture(scope="module")
def neck_model(tmp_path_factory, recipe):
    folder = tmp_path_factory.mktemp("long")
    for number in range(6):
        write_case(folder / "data", f"case{number}", scan(-15 * number, (200 + 6 * number, 18)))
    describe(folder / "data")
    text = (
        recipe.read_text().replace("[4, 4, 4]", "[8, 8, 8]")
        + "[inference]\ntile_step = 1\nmirror_axes = []"
    )
    (folder / "coarse.toml").write_text(text)
    options = {"workspace": folder / "work"}
    autogtv.plan_dataset(
        folder / "data", budget=10, device="cpu", planners=[folder / "coarse.toml"], **options
    )
    return autogtv.train("coarse", "all", **options).model


def hit_heights(contour, truth):
    hits = np.argwhere((contour.labels.array > 0) & (truth.array > 0))
    return set(np.round(GRID.to_patient(hits)[:, 2] / 400).tolist())


def test_only_the_region_is_searched_and_the_notes_say_so(neck_model):
    predictor = autogtv.Predictor(neck_model)
    assert predictor.plan.region["head"] == pytest.approx((-278, -132), abs=10)
    *volumes, truth = scan(-120, (215, 18), (700, 18), arms_up=True)
    contour = predictor.contour(volumes)
    assert hit_heights(contour, truth) == {-1}
    assert "mm of the body's length were not searched" in contour.review.flags[-1].message
    whole = autogtv.Predictor(neck_model, whole_scan=True).contour(volumes)
    assert hit_heights(whole, truth) == {-1, -2}


@pytest.mark.parametrize("tumour", [(330, 150), (700, 18)], ids=["over its edge", "far outside"])
def test_no_tumour_is_cut_off(neck_model, tumour):
    *volumes, truth = scan(0, tumour)
    found = autogtv.Predictor(neck_model).contour(volumes).labels.array
    whole = autogtv.Predictor(neck_model, whole_scan=True).contour(volumes).labels.array
    ends = [
        np.flatnonzero(labels.any(axis=(1, 2)))[[0, -1]] for labels in (found, whole, truth.array)
    ]
    assert ends[0] == pytest.approx(ends[1], abs=2)
    assert ends[0] == pytest.approx(ends[2], abs=5)
