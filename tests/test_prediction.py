import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import autogtv
from autogtv.errors import InputError
from autogtv.geometry import Grid, Volume
from autogtv.inference.tiling import TiledEnsemble
from autogtv.io.itk import to_itk
from autogtv.plan import Inference, Plan
from autogtv.preprocessing.components import find_components
from autogtv.probabilities import CERTAIN
from tests.support import CT_GRID, ball_scan, centroid, dice, save, small_plan, voxels, write_case
from tests.test_geometry import ORIENTATIONS, from_itk, turned_grid


class Shift(torch.nn.Module):
    def __init__(self, by):
        super().__init__()
        self.by = by

    def forward(self, patches):
        return patches + self.by


@given(st.tuples(*[st.integers(1, 40)] * 3), st.floats(0.3, 1), st.sampled_from([None, "y"]))
def test_tiles_mirrors_and_folds_average_to_the_whole_image(shape, step, slice_axis):
    image = np.random.default_rng(0).uniform(-1, 1, (1, *shape)).astype(np.float16)
    plan = small_plan(
        slice_axis=slice_axis,
        inference=Inference(tile_step=step, mirror_axes=("z", "x")),
        augmentation={"mirror_axes": ["z", "x"]},
    )
    (found,) = (
        TiledEnsemble(plan, [Shift(0), Shift(1)], torch.device("cpu"), thorough=True)
        .predict(image)
        .maps
    )
    whole = torch.from_numpy(image[0]).float()
    expected = (whole.sigmoid() + (whole + 1).sigmoid()).numpy() / 2
    assert np.abs(found.values / CERTAIN - expected).max() < 1e-3


def test_an_unseen_scan_is_contoured_with_three_nodes_kept(predictor):
    centres = np.array([[-17, 0, -8], [17, 0, -8], [0, 0, 19]])
    *images, label = ball_scan(9, centres=centres, radius=10)
    found = predictor.predict_volumes(images)
    assert dice(found.array > 0, label.array > 0) > 0.8
    assert len(find_components(found.array > 0)[1]) == 3


def test_no_axis_order_or_flip_moves_the_contour(predictor):
    ct, pet, _ = ball_scan(9)
    expected = predictor.predict_volumes([ct, pet])
    for code, other in zip(ORIENTATIONS, reversed(ORIENTATIONS), strict=True):
        images = [from_itk(sitk.DICOMOrient(to_itk(v), c)) for v, c in ((ct, code), (pet, other))]
        found = predictor.predict_volumes(images)
        assert found.grid == images[0].grid
        assert dice(found.axial().array > 0, expected.array > 0) > 0.995


@pytest.mark.parametrize("degrees", [(0, 10, 5), (35, 20, 40)])
def test_an_oblique_scan_has_its_contour_in_the_same_place(predictor, degrees):
    grid = turned_grid((3, 2, 2), degrees, 90)
    grid = Grid(grid.shape, grid.spacing, tuple(grid.origin + CT_GRID.centre), grid.direction)
    *images, label = ball_scan(9, ct_grid=grid)
    assert centroid(predictor.predict_volumes(images)) == pytest.approx(centroid(label), abs=1)


def test_padding_with_air_changes_no_voxel(predictor):
    ct, pet, _ = ball_scan(9)
    padded = from_itk(sitk.ConstantPad(to_itk(ct), (31, 2, 7), (0, 15, 40), -1000))
    found = predictor.predict_volumes([padded, pet]).array
    assert np.array_equal(found[7:-40, 2:-15, 31:], predictor.predict_volumes([ct, pet]).array)


def test_arrays_and_files_agree_and_keep_the_header(predictor):
    ct, pet, label = ball_scan(9, pet_grid=CT_GRID)
    from_arrays = predictor.predict_arrays([ct.array, pet.array], CT_GRID.spacing)
    predictor.predict_files([save("ct.nrrd", ct), save("pet.mha", pet)], "out.nrrd")
    written = from_itk(sitk.ReadImage("out.nrrd"))
    assert np.array_equal(written.array, from_arrays)
    assert written.grid.distance_to(CT_GRID) < 1e-6
    assert dice(from_arrays > 0, label.array > 0) > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ct, pet: [ct + 1024, pet], "offset of 1024"),
        (
            lambda ct, pet: [gaussian_filter(np.where(ct < -1005, -2000, ct + 1024), 0.3), pet],
            "1024",
        ),
        (lambda ct, pet: [pet * 40, pet], "neither Hounsfield"),
        (lambda ct, pet: [ct, (pet - pet.mean()) / pet.std()], "scaled values"),
        (lambda ct, pet: [ct, pet / pet.max()], "scaled values"),
        (lambda ct, pet: [ct, pet * 3000], "Bq/ml"),
        (lambda ct, pet: [pet, ct], "order of the channels"),
        (lambda ct, pet: [ct.clip(-200, 200) / 400 + 0.5, pet], "neither Hounsfield"),
        (lambda ct, pet: [ct, pet * 0], "PET is blank"),
        (lambda ct, pet: [ct, pet * np.nan], "NaN"),
        (lambda ct, pet: [ct], "needs CT, PET"),
    ],
)
def test_a_scan_that_would_be_contoured_wrongly_is_refused(predictor, change, message):
    ct, pet, _ = ball_scan(9, pet_grid=CT_GRID)
    with pytest.raises(InputError, match=message):
        predictor.predict_arrays(change(ct.array, pet.array), CT_GRID.spacing)


def test_one_bad_case_does_not_stop_the_others(trained):
    for name in "abc":
        write_case(Path(), name, ball_scan(9), "Ts")
    Path("imagesTs/b_0001.nii.gz").write_bytes(b"not an image")
    with pytest.raises(autogtv.FailedCasesError, match=r"case b: .*cannot be read") as raised:
        autogtv.predict("imagesTs", "out")
    assert sorted(raised.value.written) == ["a", "c"]
    assert dice(voxels("out/c.nii.gz") > 0, voxels("labelsTs/c.nii.gz") > 0) > 0.8


def test_only_our_own_unchanged_contours_are_replaced(trained):
    path = autogtv.predict(output="out")["new0"]
    ours = path.read_bytes()
    assert autogtv.predict(output="out")["new0"].read_bytes() == ours
    corrected = save(path, Volume(np.ones(CT_GRID.shape, np.uint8), CT_GRID)).read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        autogtv.predict(output="out")
    assert path.read_bytes() == corrected
    assert autogtv.predict(output="out", overwrite=True)["new0"].read_bytes() == ours


def test_a_copied_model_needs_no_workspace_and_damage_is_found(trained_once):
    shutil.copytree(trained_once[1].model, "model")
    write_case(Path(), "a", ball_scan(9), "Ts")
    assert voxels(autogtv.predict("imagesTs", "out", model="model")["a"]).any()
    weights = Path("model/fold_0/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(InputError, match="damaged"):
        autogtv.Predictor("model")


def test_weights_are_not_used_under_an_edited_plan(trained_once):
    shutil.copytree(trained_once[1].model, "model")
    plan = Plan.load(Path("model/plan.json"))
    plan.changed(spacing=(2, 2, 2)).save(Path("model/plan.json"))
    with pytest.raises(InputError, match="another plan"):
        autogtv.Predictor("model")
