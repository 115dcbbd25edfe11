import json
from pathlib import Path

import numpy as np
import pytest

import autogtv
from autogtv.evaluation.choosing import Outcome, choose, speck_sizes
from autogtv.geometry import Grid, Volume
from autogtv.model_folder import ModelFolder, Validation
from autogtv.preprocessing.cleaning import remove_specks
from autogtv.preprocessing.restoration import restore_labels
from autogtv.probabilities import CERTAIN, save_probabilities
from autogtv.selection import PostProcessing, Selection
from autogtv.targets import Target
from tests.support import CT_GRID, ball_scan, describe, dice, voxels, write_case
from tests.test_planning import imagined
from tests.test_workflows import PLAN_FILE, quick

NESTED = [
    Target(name="CTV", values=[1, 2], written_as=1),
    Target(name="GTV", values=[2], written_as=2),
]
NODES = np.array([[-17, 0, -8], [17, 0, -8], [0, 0, 19]])


def test_noise_on_30_patients_seldom_passes_for_a_gain():
    fingerprint, fooled = imagined(), 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        patients = random.uniform(0.5, 0.9, 30)

        def score(_, random=random, patients=patients):
            return Outcome(patients + random.normal(0, 0.03, 30))

        search = choose(score, ["a", "b", "c"], fingerprint)
        fooled += sum(trial.kept for trial in search.trials) > 1
    assert fooled < 20


def test_a_gain_is_refused_if_it_costs_a_true_lesion():
    def score(choice):
        cleaned = bool(choice.post_processing.least_component_mm3)
        return Outcome(np.linspace(0.5, 0.8, 30) * (1 + 0.1 * cleaned), true_voxels_removed=cleaned)

    search = choose(score, ["a"], imagined())
    assert search.choice.post_processing == PostProcessing()
    assert "true lesion" in search.trials[-1].note


def test_specks_are_far_smaller_than_any_labelled_lesion():
    assert max(speck_sizes(imagined(width=8), 0)) <= 0.3 * 8**3 / 2
    assert speck_sizes(imagined(width=100), 0) == [250]


def test_removing_specks_keeps_targets_nested():
    line = np.array([[[1, 2, 2, 2, 1, 2, 1, 0, 1, 0, 2, 0, 1, 1, 1]]], np.uint8)
    removed = remove_specks(Volume(line, Grid(line.shape, (1, 1, 1))), NESTED, {"CTV": 2, "GTV": 2})
    assert line.ravel().tolist() == [1, 2, 2, 2, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1]
    assert removed == {"GTV": 2, "CTV": 2}


def test_the_only_lesion_is_never_removed():
    line = np.array([[[0, 2, 0]]], np.uint8)
    assert (
        remove_specks(Volume(line, Grid(line.shape, (1, 1, 1))), NESTED, {"CTV": 9, "GTV": 9}) == {}
    )


def test_an_inner_target_grows_the_outer():
    grid = Grid((1, 1, 3), (1, 1, 1))
    maps = [Volume(np.array([[p]], np.uint16) * CERTAIN, grid) for p in ([1, 1, 0], [0, 1, 1])]
    assert restore_labels(NESTED, [maps], grid).array.ravel().tolist() == [1, 2, 2]


def test_select_finds_a_true_ensemble_and_keeps_three_nodes(tmp_path):
    """Two models err in different places and share a speck; a third is poor."""
    folder = tmp_path / "Dataset007_Balls"
    for number in range(12):
        write_case(folder, f"c{number}", ball_scan(number, centres=NODES, radius=7))
    describe(folder)
    plan = autogtv.plan_dataset(folder, **quick(1)).plans["tiny"]
    truth, random = ball_scan(0, centres=NODES, radius=7)[2].array, np.random.default_rng(0)
    for name, error in {"tiny": 0.13, "second": 0.14, "poor": 0.6}.items():
        plan.save(PLAN_FILE.with_stem(name))
        model = ModelFolder(autogtv.train(name, 0).model)
        for case in (f"c{number}" for number in range(12)):
            p = (truth * random.normal(0.7, error, truth.shape)).clip(0, 1)
            p[2, 2, 2:4] = 1
            save_probabilities(
                model.fold(0).probabilities(case),
                [Volume((p * CERTAIN).astype(np.uint16), CT_GRID)],
            )
        Validation(dice={f"c{n}": {"GTV": 0.5} for n in range(12)}).save(model.fold(0).scores)
    selection = autogtv.select()
    assert sorted(name.split("-")[0] for name in selection.members) == ["second", "tiny"]
    assert 60 < selection.post_processing.least_component_mm3["GTV"] <= 250
    chosen = autogtv.evaluate(folder / "labelsTr", PLAN_FILE.parents[1] / "selected/validation")
    assert chosen["validation"].aggregated("GTV")["LesionF1"] == 1
    assert chosen["validation"].spread("GTV", "Dice").mean == pytest.approx(selection.score)


def test_predict_follows_the_selection_until_more_is_trained(trained, caplog):
    content = json.loads(PLAN_FILE.read_text())
    pet = content | {"channels": content["channels"][1:], "spacing": [3, 3, 3]}
    PLAN_FILE.with_stem("pet").write_text(json.dumps(pet))
    other = autogtv.train("pet", 0).model
    selection = autogtv.select()
    path = autogtv.find_model()
    both = (other.name, autogtv.find_model("tiny").name)
    Selection.load(path).changed(members=both).save(path)
    assert selection.cases == len(autogtv.show_plan("tiny").folds[0].val)
    contour = autogtv.predict(output="out")["new0"]
    assert json.loads(Path("out/new0.json").read_text())["model"] == "pet (fold 0) + tiny (fold 0)"
    assert 0 < json.loads(Path("out/new0.json").read_text())["disagreement"] < 0.3
    assert dice(voxels(contour) > 0, ball_scan(100)[2].array > 0) > 0.8
    autogtv.train("pet", 1)
    assert autogtv.find_model().is_dir()
    assert "changed since 'select'" in caplog.text
