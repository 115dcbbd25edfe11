import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from autogtv.errors import InputError, ProblemsError
from autogtv.geometry import Box, Grid, Volume
from autogtv.io.cases import group_into_cases
from autogtv.io.datasets import find_dataset, open_dataset
from autogtv.io.images import write_volume
from autogtv.planning.fingerprinting import take_fingerprint
from autogtv.planning.freshness import check_unchanged
from autogtv.planning.patients import patients_from_names
from tests.support import CT_GRID, ball_scan, describe, save, write_case, write_dataset


def fingerprint(folder):
    return take_fingerprint(open_dataset(folder))


def problems(folder):
    with pytest.raises(ProblemsError) as raised:
        fingerprint(folder)
    return raised.value.problems


def moved(volume, millimetres):
    grid = volume.grid
    return Volume(
        volume.array,
        Grid(grid.shape, grid.spacing, tuple(np.add(grid.origin, [millimetres, 0, 0]))),
    )


@pytest.mark.parametrize("name", ["7", "007", "Dataset007", "dataset007_balls", "Balls"])
def test_a_data_set_is_found_here_or_in_nnunet_raw(dataset, name, monkeypatch):
    assert find_dataset(name) == dataset
    monkeypatch.chdir(dataset / "imagesTr")
    with pytest.raises(InputError, match="no data set"):
        find_dataset(name)
    monkeypatch.setenv("nnUNet_raw", str(dataset.parent))
    assert find_dataset(name) == dataset


def test_an_ambiguous_number_is_refused(dataset):
    describe(Path("Task07_Other"))
    with pytest.raises(InputError, match="could be"):
        find_dataset("7")


def test_the_fingerprint_holds_the_true_figures(tmp_path):
    centres = np.array([[-15, 0, 0], [15, 0, 0], [0, 0, 20]])
    scans = [ball_scan(0, centres=centres, radius=7), ball_scan(1, centres=centres[:1], radius=7)]
    scans.append((*ball_scan(2)[:2], Volume(np.zeros(CT_GRID.shape, np.uint8), CT_GRID)))
    for number, scan in enumerate(scans):
        write_case(tmp_path, f"c{number}", scan)
    describe(tmp_path, channel_names={"0": "ct", "1": "SUV"})
    found = fingerprint(tmp_path)
    assert found.median_spacing == pytest.approx(CT_GRID.spacing)
    assert [(c.modality, c.units) for c in found.channels] == [("CT", "HU"), ("PET", "SUV")]
    assert found.target_summaries[0].frequency == pytest.approx(2 / 3)
    assert found.cases[0].targets[0].components == 3
    assert found.cases[0].targets[0].volume_mm3 == pytest.approx(scans[0][2].array.sum() * 30)
    assert found.cases[0].images[0].body_mm == pytest.approx((74, 74, 74), abs=4)


def test_every_problem_is_listed_in_one_run(tmp_path):
    folder = write_dataset(tmp_path / "bad", cases=12)
    ct, pet, label = ball_scan(50)
    (folder / "imagesTr/case0_0001.nii.gz").unlink()
    (folder / "labelsTr/case1.nii.gz").unlink()
    cut = folder / "imagesTr/case2_0000.nii.gz"
    cut.write_bytes(cut.read_bytes()[:3000])
    holed = pet.array.copy()
    holed[3, 3, 3] = np.nan
    write_volume(folder / "imagesTr/case3_0001.nii.gz", Volume(holed, pet.grid))
    save(folder / "labelsTr/case3.nii.gz", Volume(label.array * 3, label.grid))
    save(folder / "labelsTr/case4.nii.gz", moved(label, 50))
    save(folder / "imagesTr/case5_0001.nii.gz", moved(pet, 900))
    save(folder / "imagesTr/case6_0001.nii.gz", Volume(pet.array * 4000, pet.grid))
    save(folder / "imagesTr/case7_0000.nii.gz", Volume(ct.array + 1024, ct.grid))
    save(folder / "labelsTr/case8.nii.gz", label.crop(Box((0, 0, 0), (9, 9, 9))))
    save(folder / "labelsTr/case9.nii.gz", moved(label, 1e-6))
    expected = [
        ("case0", "case0_0001 for PET"),
        ("case1", "no label"),
        ("case2", "cannot be read"),
        ("case3", "1 NaN"),
        ("case3", "holds 3"),
        ("case4", "50.0 mm from the CT"),
        ("case5", "hardly overlap"),
        ("case6", "Bq/ml"),
        ("case7", "offset of 1024"),
        ("case8", "9 x 9 x 9"),
    ]
    found = sorted(problems(folder))
    assert len(found) == len(expected)
    for name, cause in expected:
        assert any(text.startswith(f"case {name}:") and cause in text for text in found)


def test_litter_a_byte_order_mark_and_other_endings_change_nothing(dataset):
    clean = fingerprint(dataset)
    for name in ("._case0_0000.nii.gz", ".DS_Store", "Thumbs.db"):
        (dataset / "imagesTr" / name).write_bytes(b"litter")
    (dataset / "imagesTr/case1_0000.nii.gz").rename(dataset / "imagesTr/case1_0000.NII.GZ")
    path = dataset / "dataset.json"
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert fingerprint(dataset).data_digest == clean.data_digest


def test_the_dataset_key_reads_files_elsewhere(dataset, tmp_path):
    listed = {
        f"é {n}": {
            "images": [f"../{dataset.name}/imagesTr/case{n}_000{c}.nii.gz" for c in (0, 1)],
            "label": str(dataset / f"labelsTr/case{n}.nii.gz"),
        }
        for n in range(2)
    }
    describe(tmp_path / "listed", dataset=listed)
    assert [case.name for case in fingerprint(tmp_path / "listed").cases] == ["é 0", "é 1"]
    describe(tmp_path / "listed", dataset={"../x": listed["é 0"]})
    with pytest.raises(InputError, match="cannot be a file name"):
        open_dataset(tmp_path / "listed")


def write_decathlon(folder, cases=4):
    for number in range(cases):
        ct, pet, label = ball_scan(number, pet_grid=CT_GRID)
        affine = nibabel.load(save(folder / f"labelsTr/b_{number}.nii.gz", label)).affine
        (folder / "imagesTr").mkdir(exist_ok=True)
        stacked = nibabel.Nifti1Image(np.stack([ct.array, pet.array]).T, affine)
        nibabel.save(stacked, folder / f"imagesTr/b_{number}.nii.gz")
    training = [
        {"image": f"./imagesTr/b_{n}.nii.gz", "label": f"./labelsTr/b_{n}.nii.gz"}
        for n in range(cases)
    ]
    content = {"modality": {"0": "CT", "1": "PET"}, "labels": {"0": "background", "1": "ball"}}
    (folder / "dataset.json").write_text(json.dumps(content | {"training": training}))
    return folder


def test_the_decathlon_layout(tmp_path):
    found = fingerprint(write_decathlon(tmp_path))
    assert [channel.units for channel in found.channels] == ["HU", "SUV"]
    assert [(target.name, target.values) for target in found.targets] == [("ball", (1,))]


@pytest.mark.parametrize(
    "changes",
    [
        {"labels": {"background": 0, "CTV": [1, 2], "GTV": 2}, "regions_class_order": [1, 2]},
        {"labels": {"background": 0, "GTV": [2], "CTV": [1, 2]}},
    ],
)
def test_regions_are_written_outermost_first(dataset, changes):
    describe(dataset, **changes)
    assert [(t.name, t.written_as) for t in open_dataset(dataset).targets] == [
        ("CTV", 1),
        ("GTV", 2),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": {"background": 0}}, "no target"),
        ({"labels": {"background": 1, "GTV": 2}}, "background must be 0"),
        ({"labels": {"GTV": 1, "ignore": 1}}, "ignore label needs a value of its own"),
        ({"labels": {"a": 1, "b": 1}}, "same values"),
        (
            {"labels": {"GTV": [2], "CTV": [1, 2]}, "regions_class_order": [2, 1]},
            "written over GTV",
        ),
        ({"channel_names": {"1": "CT"}}, "numbered 0, 1"),
        ({"labels": ["GTV"]}, "labels"),
    ],
)
def test_a_wrong_description_names_its_fault(dataset, changes, message):
    describe(dataset, **changes)
    with pytest.raises(InputError, match=message):
        open_dataset(dataset)


def copy_case(folder, name, twin):
    for path in list(folder.glob(f"*Tr/{name}[._]*")):
        shutil.copy(path, path.with_name(path.name.replace(name, twin)))


def test_one_scan_under_two_names_is_one_patient(dataset):
    copy_case(dataset, "case0", "twin")
    assert ("case0", "twin") in fingerprint(dataset).patients
    splits = [{"train": ["case0", "case1"], "val": ["twin"]}]
    (dataset / "splits_final.json").write_text(json.dumps(splits))
    assert "on both sides (case0, twin)" in problems(dataset)[0]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_the_case_table_as_excel_saves_it(dataset, separator):
    rows = [
        ["Our cohort", ""],
        ["Patient", " Case"],
        *([f"P{n // 2}", f"case{n}"] for n in range(6)),
        ["", ""],
    ]
    text = "".join(separator.join(row) + "\r\n" for row in rows)
    (dataset / "cases.csv").write_bytes(text.encode("utf-8-sig"))
    assert fingerprint(dataset).patients == (
        ("case0", "case1"),
        ("case2", "case3"),
        ("case4", "case5"),
    )


def test_visits_are_told_from_patients_by_name():
    guessed = patients_from_names(["HN01_scan1", "HN01_week3", "HN02", "HN02_replan", "HN_003"])
    assert list(guessed.values()) == ["HN01", "HN01", "HN02", "HN02", "HN_003"]
    assert len(set(patients_from_names([f"site{n % 2}_scan{n}" for n in range(40)]).values())) == 40
    assert len(set(patients_from_names([f"HN{n % 2}_fx{n}" for n in range(60)]).values())) == 2


def test_an_edit_is_noticed_and_a_touch_is_not(dataset):
    before = fingerprint(dataset)
    (dataset / "labelsTr/case2.nii.gz").touch()
    check_unchanged(open_dataset(dataset), before)
    save(dataset / "labelsTr/case2.nii.gz", ball_scan(77)[2])
    with pytest.raises(InputError, match="changed since it was planned: case case2"):
        check_unchanged(open_dataset(dataset), before)


def test_a_fault_in_one_channel_does_not_hide_one_in_another(dataset):
    (dataset / "imagesTr/case0_0000.nii.gz").unlink()
    (dataset / "imagesTr/case0_0001.nii.gz").write_bytes(b"")
    assert len(problems(dataset)) == 2


def test_four_digits_can_be_part_of_a_case_name():
    cases = group_into_cases(map(Path, ["lung_0101.nii", "lung_0102.nii", "a_0000.nii"]), 1)
    assert [case.name for case in cases] == ["a", "lung_0101", "lung_0102"]
