"""The manual's examples run."""

import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest

import autogtv
from autogtv import Volume
from autogtv.cli import app
from autogtv.intake.corrections import read_corrections
from autogtv.planning.recipes import load_recipe
from tests.dicom_support import Slices, box, read_series, uptake
from tests.support import CT_GRID, ROOT, ball_scan, run, save, voxels, write_dataset
from tests.test_networks import check_contract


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


def test_a_network_from_another_package(dataset, recipe, monkeypatch):
    Path("site/my_package-1.dist-info").mkdir(parents=True)
    Path("site/my_package.py").write_text(examples("planning.md", "python")[0])
    (entries,) = tomllib.loads(examples("planning.md", "toml")[1])["project"][
        "entry-points"
    ].items()
    lines = [f"[{entries[0]}]", *(f"{name} = {value}" for name, value in entries[1].items())]
    Path("site/my_package-1.dist-info/entry_points.txt").write_text("\n".join(lines))
    Path("site/my_package-1.dist-info/METADATA").write_text("Name: my_package\nVersion: 1\n")
    monkeypatch.syspath_prepend(Path("site").absolute())
    check_contract("flat")
    Path("flat.toml").write_text(recipe.read_text().replace("unet", "flat"))
    autogtv.plan_dataset(dataset, budget=10, device="cpu", planners=["flat.toml"])
    assert autogtv.train("flat", 0).validations["0"].mean > 0.7


def test_the_start_page(monkeypatch):
    folder = write_dataset(Path("Dataset001_Neck"), cases=2)
    (folder / "dataset.json").write_text(examples("start.md", "json")[0])
    for line in "".join(examples("start.md", "sh")).replace("5m", "3s").splitlines():
        monkeypatch.setattr("sys.argv", shlex.split(line))
        with pytest.raises(SystemExit, match="0"):
            app()
    assert voxels("contours/new0.nii.gz").shape == CT_GRID.shape


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
