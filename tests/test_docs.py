"""The manual's examples run."""

import re
from pathlib import Path

from autogtv.planning.recipes import load_recipe
from tests.support import CT_GRID, ROOT, ball_scan, save, voxels, write_dataset


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_page():
    write_dataset(Path("Dataset001_Sarcoma"))
    ct, pet, _ = ball_scan(9, pet_grid=CT_GRID)
    save("ct.nii.gz", ct)
    save("pet.nii.gz", pet)
    names = {"ct": ct.array, "pet": pet.array}
    exec("".join(examples("python.md", "python")).replace('"5m"', '"3s"'), names)
    assert names["labels"].shape == voxels("gtv.nii.gz").shape == CT_GRID.shape
    assert all(path.exists() for path in names["written"].values())


def test_the_example_recipe():
    Path("mine.toml").write_text(examples("planning.md", "toml")[0])
    assert load_recipe("mine.toml").spacing == (3, 2, 2)
