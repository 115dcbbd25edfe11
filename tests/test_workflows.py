import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import autogtv
from autogtv.errors import InputError
from autogtv.geometry import Grid, Volume
from autogtv.workflows import measuring
from tests.support import (
    CT_GRID,
    TINY_RECIPE,
    ball_scan,
    describe,
    dice,
    distance,
    save,
    snapshot,
    voxels,
    write_case,
    write_dataset,
)
from tests.test_datasets import write_decathlon

PLAN_FILE = Path("autogtv_workspace/Dataset007_Balls/plans/tiny.json")


def edit_plan(**changes):
    PLAN_FILE.write_text(json.dumps(json.loads(PLAN_FILE.read_text()) | changes))


def quick(steps):
    Path("tiny.toml").write_text(TINY_RECIPE.replace("150", str(steps)))
    return {"planners": ["tiny.toml"], "budget": 10, "device": "cpu"}


def test_validation_dice_is_that_of_the_written_files(trained_once):
    workspace, trained = trained_once
    scores = trained.validations["0"].dice
    assert set(scores) == {
        f"case{n}" for n in autogtv.show_plan("tiny", workspace=workspace).folds[0].val
    }
    for name, score in scores.items():
        found = voxels(trained.model / f"fold_0/validation/{name}.nii.gz")
        truth = voxels(workspace.parent / f"Dataset007_Balls/labelsTr/{name}.nii.gz")
        assert score["GTV"] == pytest.approx(dice(found > 0, truth > 0))
        assert score["GTV"] > 0.8


def test_every_fold_trains_and_the_data_set_is_only_read(tmp_path):
    folder = write_dataset(tmp_path / "Dataset007_Balls", cases=3)
    before = snapshot(folder)
    autogtv.plan_dataset("7", **quick(5))
    assert list(autogtv.train("tiny").validations) == ["0", "1", "2"]
    assert autogtv.train("tiny", "all").validations == {}
    assert autogtv.Predictor(autogtv.find_model()).name == "tiny (fold 0, 1, 2)"
    assert sorted(autogtv.predict(folds=["all"])) == ["new0", "new1"]
    assert snapshot(folder) == before
    with pytest.raises(InputError, match="no fold 3"):
        autogtv.train("tiny", 3)


def test_nested_targets_keep_their_declared_values(tmp_path):
    folder = tmp_path / "nested"
    for number in range(6):
        ct, pet, inner = ball_scan(number)
        middle = CT_GRID.to_patient(np.argwhere(inner.array).mean(axis=0))
        outer = distance(CT_GRID, middle) < 19
        image = Volume(ct.array + outer * np.int16(90), CT_GRID)
        label = Volume(np.where(inner.array, 255, 4 * outer).astype(np.uint8), CT_GRID)
        write_case(folder, f"c{number}", (image, pet, label))
    describe(folder, labels={"background": 0, "CTV": [4, 255], "GTV": 255, "never": 9})
    autogtv.plan_dataset(folder, **quick(200))
    trained = autogtv.train("tiny", 0)
    means = trained.validations["0"].target_means()
    assert min(means["CTV"], means["GTV"]) > 0.75
    assert means["never"] is None
    assert set(np.unique(voxels(next(trained.model.glob("fold_0/validation/c*"))))) == {0, 4, 255}


def test_a_decathlon_data_set_trains_on_one_of_its_channels(tmp_path):
    folder = write_decathlon(tmp_path / "Task03_Balls")
    assert list(autogtv.plan_dataset("Task03", channels=["pt"], **quick(120)).plans) == ["tiny_PET"]
    assert autogtv.train("tiny", 0).validations["0"].mean > 0.75
    assert voxels(autogtv.predict(folder / "imagesTr")["b_1"]).shape == CT_GRID.shape


@pytest.mark.parametrize("shape", [(1, 24, 24), (3, 8, 8)])
def test_tiny_scans_and_a_constant_channel_run_in_every_configuration(tmp_path, shape):
    grid = Grid(shape, (3, 1, 1))
    for number in range(3):
        mask = distance(grid, grid.centre + number / 2) < 3
        image = Volume(100 + 50.0 * mask + np.random.default_rng(number).random(shape), grid)
        write_case(
            tmp_path / "flat",
            f"c{number}",
            (image, Volume(np.ones(shape), grid), Volume(mask.astype(np.uint8), grid)),
        )
    describe(tmp_path / "flat", channel_names={"0": "T1", "1": "T2"})
    for name in autogtv.plan_dataset("flat", budget=1, device="cpu").plans:
        assert 0 <= autogtv.train(name, 0).validations["0"].mean <= 1


def test_the_device_is_measured_once_and_the_plan_repeats(dataset, monkeypatch):
    monkeypatch.setattr(measuring, "BUSY_SHARE", 100)
    options = {"budget": 5, "planners": ["3d_unet"], "device": "cpu"}
    first = autogtv.plan_dataset(dataset, remeasure=True, **options)
    monkeypatch.delattr(measuring, "_run_times")
    assert autogtv.plan_dataset(dataset, **options).plans == first.plans


def test_an_edited_plan_leaves_the_trained_model_alone(trained):
    earlier = autogtv.find_model()
    before = snapshot(earlier)
    edit_plan(steps=3, spacing=[5, 5, 5])
    with pytest.raises(InputError, match=f"-m {earlier}"):
        autogtv.predict()
    assert autogtv.train("tiny", 0).model != earlier
    assert snapshot(earlier) == before


def test_a_finished_fold_is_not_trained_again(trained):
    before = snapshot(autogtv.find_model())
    assert snapshot(autogtv.train("tiny", 0).model) == before


def test_the_better_configuration_is_the_default(trained):
    content = json.loads(PLAN_FILE.read_text()) | {"steps": 1}
    PLAN_FILE.with_name("tiny (copy).json").write_text(json.dumps(content))
    autogtv.train("tiny_copy", 0)
    assert autogtv.find_model().name.startswith("tiny-")


def test_an_edited_label_is_never_trained_on_stale(dataset):
    autogtv.plan_dataset(dataset, **quick(3))
    earlier = autogtv.train("tiny", 0).model
    save(dataset / "labelsTr/case2.nii.gz", ball_scan(77)[2])
    with pytest.raises(InputError, match="case2"):
        autogtv.train("tiny", 1)
    autogtv.plan_dataset(dataset, **quick(3))
    assert autogtv.train("tiny", 0).model != earlier
    assert (earlier / "fold_0/weights.safetensors").exists()


def test_planning_again_keeps_an_edited_plan(dataset):
    autogtv.plan_dataset(dataset, **quick(3))
    edit_plan(seed=12)
    edited = PLAN_FILE.read_bytes()
    autogtv.plan_dataset(dataset, **quick(3))
    assert edited in snapshot(PLAN_FILE.parent / "earlier").values()


def test_a_deleted_cache_is_prepared_again(trained):
    shutil.rmtree(trained / "Dataset007_Balls/prepared")
    edit_plan(steps=2)
    assert list(autogtv.train("tiny", 1).validations) == ["1"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stpes": 3}, "stpes: unknown key"),
        ({"patch_size": [15, 16, 16]}, "multiple of"),
        ({"format_version": 2}, "Upgrade"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_a_wrong_edit_is_named(trained, changes, message):
    edit_plan(**changes)
    with pytest.raises(InputError, match=message):
        autogtv.train("tiny", 0)


def test_no_workspace_is_made_inside_the_data_set(dataset, monkeypatch):
    monkeypatch.chdir(dataset)
    with pytest.raises(InputError, match="only read"):
        autogtv.plan_dataset(".")
    assert not Path("autogtv_workspace").exists()


def test_a_model_of_data_that_has_changed_is_not_the_default(dataset):
    autogtv.plan_dataset(dataset, **quick(3))
    autogtv.train("tiny", 0)
    describe(dataset, labels={"Parotid": 1})
    shutil.copy("tiny.toml", "other.toml")
    autogtv.plan_dataset(dataset, **quick(3) | {"planners": ["other.toml"]})
    with pytest.raises(InputError, match="-m "):
        autogtv.predict()


def test_edited_inference_is_validated_again_without_training(trained):
    autogtv.select()
    weights = (autogtv.find_model("tiny") / "fold_0/weights.safetensors").read_bytes()
    edit_plan(inference={"tile_step": 1})
    state = autogtv.status()
    assert (state.selected, state.next_command) == ((), "autogtv train tiny 0")
    again = autogtv.train("tiny", 0)
    assert again.validations["0"].inference.tile_step == 1
    assert (again.model / "fold_0/weights.safetensors").read_bytes() == weights
