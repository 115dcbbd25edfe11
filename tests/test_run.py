"""Held-out patients, the whole job in one command, and its report in a browser."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import autogtv
from autogtv.errors import InputError
from autogtv.io.datasets import open_dataset
from autogtv.planning.defaults import share_budget
from autogtv.planning.fingerprinting import take_fingerprint
from autogtv.training.learner import Learner
from tests.support import TINY_RECIPE, ball_scan, describe, save, snapshot, write_case
from tests.test_workflows import quick

HOSTILE = "<script>document.title='run'<\\script>$\\frac$"
CHROMIUM = shutil.which("chromium")


def write_table(folder, sets=("",) * 6):
    rows = [f"case{n},P{min(n, 4)},{'CHUS' if n in (0, 4) else 'HGJ'},{sets[n]}" for n in range(6)]
    (folder / "cases.csv").write_text("\n".join(["Case ID,Patient,Center,Set", *rows]))


def held_out(folder, holdout):
    return [case.name for case in take_fingerprint(open_dataset(folder), holdout).held_out]


def test_whole_patients_are_held_out_by_centre_share_or_table(dataset):
    write_table(dataset)
    assert held_out(dataset, "chus") == ["case0", "case4", "case5"]
    assert len({min(name, "case4") for name in held_out(dataset, "40%")}) == 2
    with pytest.raises(InputError, match=r"\(chus, hgj\), not hmr"):
        held_out(dataset, "HMR")
    with pytest.raises(InputError, match="none left"):
        held_out(dataset, "CHUS, HGJ")
    write_table(dataset, ["train", "Test", "", "", "", ""])
    assert held_out(dataset, "") == ["case1"]


def test_held_out_cases_reach_no_plan_and_stay_held_out(dataset):
    write_table(dataset)
    autogtv.plan_dataset(dataset, holdout="CHUS", **quick(2))
    plan = autogtv.plan_dataset(dataset, channels=["PET"], **quick(2)).plans["tiny_PET"]
    assert {n for fold in plan.folds for n in fold.train} == {0, 1, 2}
    assert len(list(Path().glob("autogtv_workspace/*/prepared/*/*.case"))) == 2 * 3
    autogtv.train("tiny", "all")
    assert sorted(autogtv.predict(held_out=True)) == ["case0", "case4", "case5"]
    earlier = autogtv.find_model()
    autogtv.plan_dataset(dataset, holdout="20%", **quick(2))
    with pytest.raises(InputError, match="before these cases were held out"):
        autogtv.predict(held_out=True, model=earlier)


@pytest.mark.parametrize(("total", "shape"), [(60, (1, 1)), (600, (1, 5)), (7200, (3, 5))])
def test_a_total_budget_is_shared_out_and_not_exceeded(total, shape):
    share = share_budget(total, 3, 3, 5, keep_all=False)
    assert (share.configurations, share.folds) == shape
    assert 0.7 * total < share.configurations * share.folds * share.fold_seconds < total


def test_run_resumes_and_status_follows_it(dataset, monkeypatch):
    assert autogtv.status().next_command == "autogtv plan DATASET"
    options = quick(20) | {"budget": "80s"}
    learn, calls = Learner.learn, []

    def interrupted(self, batch, step):
        calls.append(step)
        if calls.count(10) == 2:
            raise KeyboardInterrupt
        return learn(self, batch, step)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", interrupted)
        with pytest.raises(KeyboardInterrupt):
            autogtv.run(dataset, **options)
    halfway = autogtv.status()
    assert list(halfway.folds["tiny"].values()) == ["done", "50%", "-", "-", "-"]
    assert halfway.next_command == "autogtv train tiny 1"
    first = snapshot(autogtv.find_model() / "fold_0")
    report = autogtv.run(dataset, **options)
    finished = autogtv.status()
    assert snapshot(autogtv.find_model("tiny") / "fold_0") == first
    assert (finished.report, finished.next_command) == (report, "autogtv predict")
    assert finished.selected == (autogtv.find_model("tiny").name,)


def test_a_report_before_any_training(dataset):
    autogtv.plan_dataset(dataset, **quick(2))
    page = autogtv.write_report().read_text()
    assert "No fold has been validated" in page
    assert autogtv.show_plan("tiny").reasons["channel 1"] in page


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for number in range(12):
        write_case(folder / "data", f"<img src=x onerror=alert({number})>", ball_scan(number))
    describe(folder / "data", labels={"background": 0, HOSTILE: 1, "never": 2})
    (folder / "lr0.good.toml").write_text(TINY_RECIPE.replace("unet", "dense"))
    (folder / "lr0.poor.toml").write_text(TINY_RECIPE.replace("150", "1"))
    planners = [folder / "lr0.good.toml", folder / "lr0.poor.toml"]
    options = {"holdout": "25%", "device": "cpu", "workspace": folder / "work"}
    return autogtv.run(folder / "data", budget="40s", planners=planners, **options)


def test_the_report_holds_the_measured_figures(report):
    page = report.read_text()
    scores = json.loads(
        next(report.parent.glob("models/lr0.good-*/fold_0/validation.json")).read_text()
    )
    mean = np.mean([case[HOSTILE] for case in scores["dice"].values()])
    for text in (
        f"{mean:.3f} ±",
        "Held-out test",
        "Cross-validation",
        "Worst: ",
        "dense block",
        "**",
    ):
        assert text in page
    assert len(list(report.parent.glob("held_out/*"))) == 2
    assert not re.search(r"<script|<img src=x|https?://", page)


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
def test_the_report_in_a_browser(report):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    browser = [CHROMIUM, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *quiet]
    browser += [f"--user-data-dir={Path.cwd()}/profile"] + ["--no-sandbox"] * (os.geteuid() == 0)
    shown = [
        *browser,
        "--enable-logging=stderr",
        "--screenshot=page.png",
        "--window-size=1100,6000",
    ]
    done = subprocess.run(
        [*shown, "--dump-dom", report.as_uri()],
        capture_output=True,
        text=True,
        timeout=90,
        check=True,
    )
    assert "<title>data: autogtv report</title>" in done.stdout
    assert "CONSOLE" not in done.stderr, "the page asked for something outside itself"
    pixels = np.array(Image.open("page.png").convert("RGB"))
    assert (pixels == (0, 229, 255)).all(axis=-1).sum() > 1000, "the contours are drawn"


def test_a_held_out_share_is_not_drawn_again_when_cases_are_added(dataset):
    first = autogtv.plan_dataset(dataset, holdout="30%", **quick(2)).fingerprint.held_out
    for number in range(6, 11):
        write_case(dataset, f"case{number}", ball_scan(number))
    assert autogtv.plan_dataset(dataset, **quick(2)).fingerprint.held_out == first


def test_a_recipe_that_cannot_keep_the_total_is_refused(dataset):
    with pytest.raises(InputError, match="one fold takes"):
        autogtv.run(dataset, **quick(100_000))


def test_scans_of_one_patient_count_once_in_the_statistics(trained_once):
    folder = trained_once[0].parent / "Dataset007_Balls/labelsTr"
    for number in range(6):
        save(f"found/case{number}.nii.gz", ball_scan(number, radius=12)[2])
    (results,) = autogtv.evaluate(folder, "found").values()
    pooled = results.by_patient([["case0", "case1", "case2"], ["case3"], ["case4", "case5"]])
    assert pooled.spread("GTV", "Dice").n == 3
    assert pooled.values("GTV", "Dice")[0] == pytest.approx(
        np.mean(results.values("GTV", "Dice")[:3])
    )
