"""What each released format version stored still opens, whole, and gives the same contours.

``python -m tests.test_stored_formats`` stores the current version. Run it once for each release.
"""

import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import autogtv
from autogtv.documents import Document, NewerFormatError
from autogtv.geometry import Grid
from tests.support import (
    CT_GRID,
    TINY_RECIPE,
    ball_scan,
    command,
    describe,
    dice,
    voxels,
    write_case,
)

STORED = Path(__file__).parent / "stored"
DATA, SMALL_GRID = (
    Path("Dataset007_Balls"),
    Grid((14, 14, 14), (6, 6, 6), tuple(CT_GRID.centre - 39)),
)


@pytest.fixture(params=sorted(STORED.glob("*.zip")), ids=lambda path: path.stem)
def stored(request):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall()


def test_the_current_version_is_stored():
    assert (STORED / f"version_{Document.FORMAT_VERSION}.zip").exists()


@pytest.mark.parametrize("model", [None, "model.zip"])
def test_the_contours_are_the_same(stored, model):
    written = autogtv.predict(DATA / "imagesTs", "again", model=model, device="cpu")
    assert dice(voxels(written["new"]) > 0, voxels("contours/new.nii.gz") > 0) > 0.99


def test_the_workspace_goes_on_from_its_checkpoint(stored, caplog):
    caplog.set_level("INFO")
    assert autogtv.status().folds["tiny"]["0"] == "done"
    assert autogtv.train("tiny", 1).validations["1"].mean > 0.6
    assert "Resuming at step" in caplog.text
    assert autogtv.select().cases == 2
    assert autogtv.write_report().exists()


@pytest.mark.parametrize("name", ["fingerprint.json", "plans/tiny.json", "selection.json"])
def test_a_newer_file_gets_a_clear_message_and_stays(stored, name):
    path = Path("autogtv_workspace", DATA.name, name)
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(NewerFormatError, match=r"written by a newer autogtv.* Upgrade"):
        autogtv.status()
    assert path.read_text() == newer


def store():
    for number in range(3):
        write_case(DATA, f"case{number}", ball_scan(number, SMALL_GRID, SMALL_GRID, radius=15))
    write_case(DATA, "new", ball_scan(9, SMALL_GRID, SMALL_GRID, radius=15), "Ts")
    describe(DATA)
    Path("tiny.toml").write_text(TINY_RECIPE.replace("150", "250").replace("8, 16", "4, 8"))
    autogtv.plan_dataset(DATA, budget=10, device="cpu", planners=["tiny.toml"])
    (plan_file,) = Path().glob("*/*/plans/tiny.json")
    autogtv.show_plan("tiny").changed(precision="float32").save(plan_file)
    model = autogtv.train("tiny", 0).model
    process = subprocess.Popen(command("train", "tiny", 1))
    while not list(model.glob("fold_1/checkpoint_*")):
        assert process.poll() is None
    process.kill()
    autogtv.select()
    autogtv.export_model("model.zip")
    assert np.any(voxels(autogtv.predict(output="contours")["new"]))
    fingerprint = plan_file.parents[1] / "fingerprint.json"
    fingerprint.write_text(json.dumps(json.loads(fingerprint.read_text()) | {"folder": str(DATA)}))
    shutil.make_archive(STORED / f"version_{Document.FORMAT_VERSION}", "zip", ".")


if __name__ == "__main__":
    os.chdir(tempfile.mkdtemp())
    store()
