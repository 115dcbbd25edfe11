import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import autogtv
from autogtv.errors import InputError
from autogtv.geometry import Box, Volume
from autogtv.io.itk import to_itk
from tests.support import CT_GRID, ball_scan, describe, distance, save
from tests.test_datasets import moved
from tests.test_geometry import from_itk


def labels(radius, shift=0):
    away = distance(CT_GRID, CT_GRID.centre + shift)
    return Volume((away < radius).astype(np.uint8) + (away < radius / 2), CT_GRID)


@pytest.fixture(autouse=True)
def folders(in_own_folder):
    for name, radius in {"a": 16, "b": 20, "=1+1": 24, "empty": 0}.items():
        save(f"data/truth/{name}.nii.gz", labels(radius))
        save(f"near/{name}.nrrd", labels(radius, 1))
        save(f"far/{name}.nii.gz", labels(radius, 4))


def test_the_summary_has_nnunets_keys_and_ours():
    autogtv.evaluate("data/truth", "far")
    summary = json.loads(Path("summary.json").read_text())
    case = next(c for c in summary["metric_per_case"] if c["reference_file"].endswith("a.nii.gz"))
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(to_itk(labels(16)), to_itk(labels(16, 4)))
    assert set(summary["mean"]) == {"1", "2"}
    assert {"IoU", "TP", "FP", "FN", "TN", "n_pred", "n_ref", "HD95"} < set(case["metrics"]["2"])
    assert case["metrics"]["2"]["Dice"] == pytest.approx(overlap.GetDiceCoefficient(2))
    assert case["metrics"]["2"]["CentroidShift"] == pytest.approx(4 * 3**0.5, abs=1)
    assert summary["statistics"]["1"]["Dice"]["undefined"] == 1
    assert summary["foreground_mean"]["Dice"] == np.mean(
        [m["Dice"] for m in summary["mean"].values()]
    )
    totals = {
        k: sum(c["metrics"]["1"][k] for c in summary["metric_per_case"])
        for k in ("TP", "n_ref", "n_pred")
    }
    assert summary["aggregated"]["1"]["Dice"] == pytest.approx(
        2 * totals["TP"] / (totals["n_ref"] + totals["n_pred"])
    )
    rows = {
        row["case"]: row for row in csv.DictReader(Path("summary.csv").read_text().splitlines())
    }
    assert set(rows) == {"a", "b", "'=1+1", "empty"}
    assert rows["empty"]["Dice"] == ""


def test_regions_come_from_the_dataset_json_beside_the_reference():
    describe(Path("data"), labels={"background": 0, "CTV": [1, 2], "GTV": 2})
    (results,) = autogtv.evaluate("data/truth", "near").values()
    assert list(json.loads(Path("summary.json").read_text())["mean"]) == ["(1, 2)", "2"]
    assert results.cases["a"].metrics["CTV"]["n_ref"] == np.count_nonzero(labels(16).array)


def test_folders_are_compared_in_pairs():
    autogtv.evaluate("data/truth", "near", "far", output="out/scores.json")
    first = json.loads(Path("out/scores.json").read_text())["comparisons"][0]
    assert (first["first"], first["second"], first["metric"], first["n"]) == (
        "near",
        "far",
        "Dice",
        3,
    )
    assert first["mean_difference"] > 0.1
    assert first["t_test_p"] < 0.05
    assert {"scores_near.json", "scores_far.csv", "scores.csv"} < {
        p.name for p in Path("out").iterdir()
    }


def test_another_axis_order_scores_the_same():
    before = autogtv.evaluate("data/truth", "far")["far"].cases["a"].metrics["1"]
    save("far/a.nii.gz", from_itk(sitk.DICOMOrient(to_itk(labels(16, 4)), "SRA")))
    assert autogtv.evaluate("data/truth", "far")["far"].cases["a"].metrics["1"] == pytest.approx(
        before
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: Path("far/a.nii.gz").unlink(), "no prediction for a"),
        (lambda: save("far/z.nii.gz", labels(9)), "no reference for z"),
        (lambda: save("far/a.nii.gz", moved(labels(9), 50)), "50.0 mm from its reference"),
        (lambda: save("far/a.nii.gz", labels(9).crop(Box((0, 0, 0), (5, 5, 5)))), "5 x 5 x 5"),
        (lambda: save("far/a.nii.gz", ball_scan(0)[0]), "an image and not a label"),
        (lambda: Path("summary.json").write_text("mine"), "--overwrite"),
    ],
)
def test_what_does_not_match_is_named(change, message):
    change()
    with pytest.raises(InputError, match=message):
        autogtv.evaluate("data/truth", "far")
    assert not Path("summary.csv").exists()


def test_partial_says_what_it_leaves_out(caplog):
    Path("far/a.nii.gz").unlink()
    assert "a" not in autogtv.evaluate("data/truth", "far", partial=True)["far"].cases
    assert "no prediction for a" in caplog.text


def test_a_model_folder_stands_for_its_validation_cases(trained_once):
    workspace, trained = trained_once
    truth = workspace.parent / "Dataset007_Balls/labelsTr"
    (results,) = autogtv.evaluate(truth, trained.model, partial=True).values()
    assert results.spread("GTV", "Dice").mean == pytest.approx(trained.validations["0"].mean)


def test_the_command_loads_no_torch():
    code = "import sys; sys.modules['torch'] = None; from autogtv.cli import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", code, "evaluate", "data/truth", "far"])
    assert b"1 undefined" in printed
