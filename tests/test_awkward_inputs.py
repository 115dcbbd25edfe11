"""Each awkward input through both interfaces: the installed command, and the Python API."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest

import autogtv
from autogtv import AutogtvError, Grid, Volume
from autogtv.io.cases import read_single
from autogtv.io.datasets import open_dataset
from tests.support import CT_GRID, ball_scan, centroid, describe, save, voxels, write_case

PROGRAM = Path(sys.executable).with_name("autogtv")
WORDS = {"plan_dataset": "plan"}


@pytest.fixture(params=["command", "api"])
def call(request):
    """Runs a step, and returns its error message, or None."""

    def by_command(name, *arguments, **options):
        flags = [word for key, v in options.items() for word in (f"--{key.removesuffix('s')}", v)]
        words = ["-i", arguments[0], "-o", arguments[1]] if name == "predict" else arguments
        line = [PROGRAM, WORDS.get(name, name), *words, *flags]
        done = subprocess.run([*map(str, line)], capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr
        return done.stderr if done.returncode else None

    def by_api(name, *arguments, **options):
        try:
            getattr(autogtv, name)(*arguments, **options)
        except AutogtvError as error:
            return str(error)
        return None

    return by_command if request.param == "command" else by_api


def rewritten(path, change):
    image = nibabel.load(path)
    array, affine = change(np.asarray(image.dataobj), image.affine.copy())
    changed = nibabel.Nifti1Image(array, affine)
    changed.set_qform(None, 0)
    nibabel.save(changed, path)


def write_scan(name, ct, pet, ending=".nii.gz"):
    paths = [Path("in", f"{name}_{number:04}{ending}") for number in range(2)]
    for path, volume in zip(paths, (ct, pet), strict=True):
        save(Path("in", f"plain{ending.lower()}"), volume).rename(path)
    return paths


def turned(volume):
    steps = volume.grid.steps[:, [2, 0, 1]] * [1, -1, 1]
    origin = volume.grid.to_patient([volume.grid.shape[0] - 1, 0, 0])
    array = volume.array.transpose(2, 0, 1)[:, ::-1]
    return Volume(array, Grid.from_steps(array.shape, steps, origin))


def test_predicting_a_folder_of_awkward_scans(call, trained_once, predictor):
    ct, pet, _ = ball_scan(30)
    clean = predictor.predict_volumes([ct, pet])
    write_scan("turned", turned(ct), turned(pet))
    write_scan("Zoë [1] v2.0", ct, pet, ".NRRD")
    write_scan("=1+1", ct, pet, ".mha")
    write_scan("plain", ct, pet, ".nii")
    skew = np.eye(4) + 1e-3 * np.eye(4, k=1) * [1, 1, 1, 0]
    rewritten(write_scan("skewed", ct, pet)[0], lambda array, affine: (array, affine @ skew))
    rewritten(write_scan("four", ct, pet)[0], lambda array, affine: (array[..., None], affine))
    for litter in ("._plain_0000.nii", ".DS_Store", "Thumbs.db"):
        Path("in", litter).write_bytes(b"\0\5\26\7")
    far = Volume(pet.array, Grid(pet.grid.shape, pet.grid.spacing, (900, 0, 0)))
    write_scan("apart", ct, far)
    write_scan("becquerel", ct, Volume(pet.array * 3000, pet.grid))
    write_scan("offset", Volume(ct.array + 1024, ct.grid), pet)
    cut = write_scan("cut", ct, pet)[0]
    cut.write_bytes(cut.read_bytes()[:900])
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    write_scan("absurd", ct, pet, ".nii")[0].write_bytes(header.binaryblock + bytes(900))

    problems = call("predict", "in", "out", model=trained_once[1].model).split("\n  - ")[1:]
    causes = ["the limit is", "hardly overlap", "Bq/ml", "cannot be read", "offset of 1024"]
    assert [cause in problem for cause, problem in zip(causes, problems, strict=True)] == [True] * 5
    for name in ("turned.nii.gz", "Zoë [1] v2.0.nrrd", "=1+1.mha", "plain.nii", "four.nii.gz"):
        assert np.array_equal(read_single(Path("out", name)).axial().array, clean.array)
    assert nibabel.load("out/turned.nii.gz").shape == turned(ct).grid.shape[::-1]
    assert centroid(read_single(Path("out/skewed.nii.gz"))) == pytest.approx(
        centroid(clean), abs=0.3
    )


def test_plan_lists_every_fault_at_once(call, dataset, recipe):
    def label(number, change):
        rewritten(dataset / f"labelsTr/case{number}.nii.gz", change)

    label(0, lambda array, affine: (array, affine + 50 * np.eye(4, k=3)))
    label(1, lambda array, affine: (array * 3, affine))
    label(2, lambda array, affine: (array * np.float32(0.7), affine))
    (dataset / "imagesTr/case3_0001.nii.gz").unlink()
    (dataset / "labelsTr/case4.nii.gz").unlink()
    rewritten(
        dataset / "imagesTr/case5_0001.nii.gz",
        lambda a, affine: (np.where(a > 7, np.nan, a), affine),
    )
    problems = call("plan_dataset", dataset, planners=recipe).split("\n  - ")[1:]
    causes = ["50.0 mm", "holds 3", "not whole numbers: 0.7", "is missing", "no label", "NaN"]
    for number, (cause, problem) in enumerate(zip(causes, problems, strict=True)):
        assert problem.startswith(f"case case{number}")
        assert cause in problem


def test_an_awkward_data_set_trains_and_keeps_its_values(call, recipe):
    folder, tag = Path("Dataset009 Zoë [a.b]"), "<script>alert(1)"
    for name, seed in ((f"{tag}.a", 0), ("=1+1", 1), ("P7_week1", 2), ("P7_week3", 3), ("copy", 0)):
        ct, pet, labels = ball_scan(seed)
        nudged = Grid(CT_GRID.shape, CT_GRID.spacing, tuple(np.add(CT_GRID.origin, 1e-6)))
        write_case(folder, name, (ct, pet, Volume(labels.array * np.float32(254.9999), nudged)))
    describe(
        folder, channel_names={"0": "ct", "1": "PT"}, labels={"background": 0, tag: 255, "=2+2": 4}
    )
    (folder / "dataset.json").write_text("\ufeff" + (folder / "dataset.json").read_text())
    assert call("plan_dataset", folder, planners=recipe, budget="10s", device="cpu") is None
    sides = sorted(fold.val for fold in autogtv.show_plan("tiny").folds)
    assert sides == [(0, 4), (1,), (2, 3)]
    assert "has no fold 3" in call("train", "tiny", 3)
    fold = [fold.val for fold in autogtv.show_plan("tiny").folds].index((1,))
    assert call("train", "tiny", fold) is None
    model = autogtv.find_model()
    scores = json.loads((model / f"fold_{fold}/validation.json").read_text())["dice"]["=1+1"]
    assert (scores[tag] > 0.7, scores["=2+2"]) == (True, None)
    assert set(np.unique(voxels(model / f"fold_{fold}/validation/=1+1.nii.gz"))) == {0, 255}
    assert "has no prediction for" in call("evaluate", folder / "labelsTr", model)
    autogtv.evaluate(folder / "labelsTr", model, partial=True)
    assert "\n'=1+1,'=2+2," in Path("summary.csv").read_text()
    page = autogtv.write_report().read_text()
    assert (
        tag in page,
        "=1+1" in page,
        "=1+1" in autogtv.write_report(names=True).read_text(),
    ) == (False, False, True)
    assert "P7" not in autogtv.show_plan("tiny").to_json()
    shutil.copy(folder / "labelsTr/copy.nii.gz", folder / "labelsTr/P7_week1.nii.gz")
    assert "has changed since it was planned: case P7_week1" in call("train", "tiny", fold)


TABLE = "case,patient\n" + "".join(f"case{n},{n // 2}\n" for n in range(6))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("Cases.CSV", TABLE, None),
        (
            "cases.csv",
            "sep=;\r\nOur cases\r\n\r\n" + TABLE.upper().replace("CASE", "case").replace(",", ";"),
            None,
        ),
        ("cases.csv.txt", TABLE, "Save it as cases.csv"),
        ("cases.xlsx", "PK", "Save it as cases.csv"),
        (
            "cases.csv",
            TABLE.replace("patient", "centre,pateint").replace(",", ",x,").replace(",x,", ",", 2),
            "'pateint' patient",
        ),
    ],
)
def test_a_case_table_is_never_passed_over(dataset, name, content, cause):
    (dataset / name).write_text(content)
    data = open_dataset(dataset)
    assert cause in data.problems[0] if cause else data.patients["case5"] == "2"


def test_keys_in_another_letter_case_count(dataset):
    described = {"Channel_Names": {"0": "CT", "1": "PET"}, "LABELS": {"a": [1, 2], "b": [2]}}
    (dataset / "dataset.json").write_text(json.dumps(described | {"Regions_Class_Order": [2, 2]}))
    assert [target.written_as for target in open_dataset(dataset).targets] == [2, 2]
