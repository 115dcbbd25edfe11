"""Exporting a model, and starting from one."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import autogtv
from autogtv import AutogtvError, InputError, Volume
from autogtv.networks.weights import load_model, load_tensors, save_tensors
from autogtv.plan import Plan
from autogtv.planning.cascade import needs_cascade
from tests.support import ball_scan, describe, run, save, voxels, write_dataset
from tests.test_workflows import edit_plan


@pytest.fixture(scope="module")
def model_file(trained_once, tmp_path_factory):
    return autogtv.export_model(
        tmp_path_factory.mktemp("file") / "model.zip", workspace=trained_once[0]
    )


def repacked(source, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile("changed.zip", "w", compression) as new:
        for name, content in ({n: old.read(n) for n in old.namelist()} | changes).items():
            if content is not None:
                new.writestr(name, content)
    return "changed.zip"


def entry(source, name):
    with zipfile.ZipFile(source) as archive:
        return archive.read(name)


def test_a_model_file_needs_no_workspace_and_names_no_case(
    model_file, dataset, predictor, trained_once
):
    done = run("predict", "-m", model_file, "-i", dataset / "imagesTs", "-o", "out")
    assert done.returncode == 0, done.stderr
    assert np.array_equal(
        voxels("out/new0.nii.gz"), predictor.predict_volumes(ball_scan(100)[:2]).array
    )
    assert not Path("autogtv_workspace").exists()
    card = json.loads(entry(model_file, "card.json"))
    assert (card["cases"], [c["units"] for c in card["channels"]]) == (6, ["HU", "SUV"])
    assert card["members"]["tiny"]["dice"]["GTV"] == trained_once[1].validations["0"].mean
    assert not any(word in model_file.read_bytes() for word in (b"case0", b"case5", b"/tmp"))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


WEIGHTS = "tiny/fold_0.safetensors"
FAULTS = {
    "a pickle": ({"model.pkl": pickle.dumps(Trap())}, "holds 'model.pkl'"),
    "a pickle as weights": ({WEIGHTS: pickle.dumps(Trap())}, "is damaged"),
    "a way out": ({"../x": b"x"}, r"holds '\.\./x'"),
    "no weights": ({WEIGHTS: None}, f"has no {WEIGHTS}"),
    "no card": ({"card.json": None}, "not an autogtv model file"),
    "a newer version": ({"card.json": b'{"format_version": 2}'}, "newer autogtv"),
    "many entries": ({str(n): b"" for n in range(600)}, "the limit is 500"),
    "a bomb": ({WEIGHTS: bytes(2**26)}, "unpacked bytes .* the limit is"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_model_file_that_is_not_sound_is_refused(model_file, fault):
    changes, cause = FAULTS[fault]
    with pytest.raises(AutogtvError, match=cause):
        autogtv.Predictor(repacked(model_file, changes, zipfile.ZIP_DEFLATED))
    assert [path.name for path in Path().iterdir()] == ["changed.zip"]
    assert not Path("../x").exists()


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:9000] + b"!!" + b[9002:]]
)
def test_a_damaged_model_file_is_refused(model_file, damage):
    Path("model.zip").write_bytes(damage(model_file.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        autogtv.Predictor("model.zip")


def test_weights_that_do_not_fit_the_plan_are_refused(model_file):
    plan = Plan.parse(entry(model_file, "tiny/plan.json"), "")
    save_tensors(Path("other"), {"weight": torch.zeros(3)}, plan=plan.digest)
    with pytest.raises(InputError, match="do not fit the network"):
        autogtv.Predictor(repacked(model_file, {WEIGHTS: Path("other").read_bytes()}))
    with pytest.raises(InputError, match="another plan"):
        autogtv.Predictor(
            repacked(model_file, {"tiny/plan.json": plan.changed(spacing=(1, 1, 1)).to_json()})
        )


def test_onnxruntime_agrees_with_torch(trained):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(autogtv.export_model("model.onnx"))
    plan = Plan.parse(session.get_modelmeta().custom_metadata_map["autogtv_plan"].encode(), "")
    model = load_model(plan, autogtv.find_model() / "fold_0/weights.safetensors").eval()
    patches = np.random.default_rng(1).uniform(0, 9, (1, 2, 16, 16, 16)).astype(np.float32)
    (theirs,) = session.run(None, {"patches": patches})
    assert theirs.max() > 0.5
    assert np.abs(theirs - model(torch.from_numpy(patches)).sigmoid().detach().numpy()).max() < 1e-4
    assert b"site-packages" not in Path("model.onnx").read_bytes()


def test_fine_tuning_keeps_the_network_and_the_targets_that_it_knows(model_file):
    data = write_dataset(Path("Dataset008_Other"))
    describe(
        data, channel_names={"0": "SUV", "1": "planning CT"}, labels={"Shell": [1, 2], "gtv": [1]}
    )
    for number in range(6):
        ct, pet, labels = ball_scan(number)
        shell = 2 * ball_scan(number, radius=18)[-1].array
        save(
            data / f"labelsTr/case{number}.nii.gz",
            Volume(np.where(labels.array, 1, shell).astype(np.uint8), labels.grid),
        )
        for channel, volume in enumerate((pet, ct)):
            save(data / f"imagesTr/case{number}_{channel:04}.nii.gz", volume)
    (plan,) = autogtv.plan_dataset(
        data, budget=10, pretrained=shutil.copy(model_file, ".")
    ).plans.values()
    assert (plan.name, [c.number for c in plan.channels]) == ("tiny_tuned", [1, 0])
    Path("model.zip").unlink()
    plan.changed(steps=3).save(Path("autogtv_workspace", data.name, "plans/tiny_tuned.json"))
    scores = autogtv.train("tiny_tuned", 0).validations["0"].target_means()
    assert scores["gtv"] > 0.7
    with pytest.raises(InputError, match=r"needs one channel like CT \(CT, HU\)"):
        autogtv.plan_dataset(data, pretrained=model_file, channels=["SUV"])


def test_a_finished_run_is_extended_beside_itself(trained, trained_once):
    before = load_tensors(autogtv.find_model() / "fold_0/weights.safetensors")[0]
    edit_plan(estimate={"step_seconds": 0.06})
    longer = autogtv.train("tiny", 0, extend="10s")
    after = load_tensors(longer.model / "fold_0/weights.safetensors")[0]
    assert longer.model.name.startswith("tiny_plus10s-")
    assert longer.validations["0"].mean > trained_once[1].validations["0"].mean - 0.05
    assert not all(torch.equal(before[name], after[name]) for name in before)
    assert autogtv.train("tiny", 0, extend="10s").model == longer.model
    assert list(autogtv.train("tiny", extend="10s").validations) == ["0"]
    with pytest.raises(InputError, match="Train that fold first"):
        autogtv.train("tiny", 1, extend="20s")
    assert list(autogtv.status().folds) == ["tiny", "tiny_plus10s"]


def test_without_validation_the_extended_model_is_the_default(trained):
    edit_plan(steps=3)
    autogtv.train("tiny", "all")
    assert autogtv.train("tiny", "all", extend=1).model == autogtv.find_model()


def test_a_model_is_not_validated_on_the_data_that_its_source_saw(trained, monkeypatch):
    edit_plan(estimate={"budget_seconds": 1})
    source = autogtv.find_model() / "fold_0/weights.safetensors"
    tuned = autogtv.train("tiny", pretrained=source)
    assert (tuned.validations, autogtv.show_plan("tiny_tuned").folds) == ({}, ())
    monkeypatch.setenv("AUTOGTV_CACHE", "another_machine")
    assert autogtv.train("tiny", pretrained=trained).model == tuned.model
    with pytest.raises(InputError, match="may have seen the held-out"):
        autogtv.plan_dataset("Dataset007", pretrained=source, holdout="20%", budget=1)


def test_a_cascade_trains_both_stages_and_travels_in_a_file(dataset, recipe):
    Path("two.toml").write_text("coarse_share = 0.4\n" + recipe.read_text())
    plan = autogtv.plan_dataset(dataset, budget=10, device="cpu", planners=["two.toml"]).plans[
        "two"
    ]
    assert np.prod(plan.coarse.spacing) > np.prod(plan.spacing)
    assert autogtv.train("two", 0).validations["0"].mean > 0.7
    predictor = autogtv.Predictor(autogtv.export_model("two.zip"))
    *volumes, _ = ball_scan(7, centres=np.array([[-20, 0, 0], [20, 10, 0]]), radius=10)
    assert predictor.contour(volumes).review.targets["GTV"].components == 2


def test_a_cascade_is_added_where_the_patch_sees_little(trained):
    plan = autogtv.show_plan("tiny")
    bodies = [SimpleNamespace(body=np.array(mm)) for mm in ((80, 80, 80), (900, 300, 400))]
    assert [needs_cascade(plan, body) for body in bodies] == [False, True]
