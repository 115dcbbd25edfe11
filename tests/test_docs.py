"""The manual's examples run."""

import re
import shlex
from pathlib import Path

import numpy as np

from autogtv import Volume
from autogtv.intake.corrections import read_corrections
from autogtv.planning.recipes import load_recipe
from tests.dicom_support import Slices, box, read_series, uptake
from tests.support import CT_GRID, ROOT, ball_scan, run, save, voxels, write_dataset


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def export_patient(folder="export"):
    ct = Slices(f"{folder}/ct", size=(48, 48)).write()
    Slices(f"{folder}/pet", "PT").write(uptake)
    ct.draw(f"{folder}/rs", {"GTV": box(), "GTV_T": box(4), "GTV_N1": box(2, x=12)})
    return ct


def test_the_dicom_page(trained):
    for folder in ("export", "patients"):
        export_patient(folder)
    Slices("patient").write()
    save(
        "contour.nii.gz", Volume(np.ones((11, 24, 28), np.uint8), read_series("patient").stack.grid)
    )
    for line in examples("dicom.md", "sh"):
        done = run(*shlex.split(line)[1:])
        assert done.returncode == 0, done.stderr
    for made in ("Dataset001_Neck.key.json", "contours/P1.rtstruct.dcm", "contour.rtstruct.dcm"):
        assert Path(made).exists()
    Path("patients.csv").write_text(examples("dicom.md", "csv")[1])
    assert read_corrections("patients.csv", ["00123", "00456"])["00456"].series == (
        "planning*",
        "3",
    )


def test_the_python_page():
    write_dataset(Path("Dataset001_Sarcoma"))
    ct, pet, _ = ball_scan(9, pet_grid=CT_GRID)
    save("ct.nii.gz", ct)
    save("pet.nii.gz", pet)
    export_patient()
    names = {"ct": ct.array, "pet": pet.array}
    exec("".join(examples("python.md", "python")).replace('"5m"', '"3s"'), names)
    assert names["labels"].shape == voxels("gtv.nii.gz").shape == CT_GRID.shape
    assert all(path.exists() for path in names["written"].values())


def test_the_example_recipe():
    Path("mine.toml").write_text(examples("planning.md", "toml")[0])
    assert load_recipe("mine.toml").spacing == (3, 2, 2)
