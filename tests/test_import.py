"""``autogtv import``."""

import json
import shutil
from pathlib import Path

import highdicom
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.sr.coding import Code

import autogtv
from autogtv import FailedCasesError, InputError
from autogtv.intake.roi_names import meaning_of
from autogtv.io.cases import read_single
from autogtv.io.datasets import open_dataset
from tests.dicom_support import (
    BLANK_FOR_HIGHDICOM,
    Slices,
    box,
    centres,
    edit,
    imported,
    item,
    named,
    store,
    unpacked,
    uptake,
)
from tests.support import centroid, run, snapshot

DATA = Path("Dataset001_Test")


def patient(name="P1", rois=None, **header):
    ct = Slices(f"export/{name}/ct", patient=name).write(**header)
    pet = Slices(f"export/{name}/pet", "PT", name, size=(14, 14), spacing=(4, 4)).write(uptake)
    ct.draw(f"export/{name}/rs", {"GTVp": box()} if rois is None else rois)
    return ct, pet


def bring(*targets, channels="CT,PET", **options):
    targets = targets or ([] if "rois" in options else ["GTV=GTVp"])
    return autogtv.import_dicom("export", DATA, channels=channels, targets=targets, **options)


def masks(case="case0001"):
    labels = imported(DATA, case)[-1].array
    return {target.name: int(target.mask(labels).sum()) for target in open_dataset(DATA).targets}


@pytest.fixture(scope="module")
def sarcoma(tmp_path_factory):
    return unpacked("sarcoma", tmp_path_factory.mktemp("real"))


@pytest.mark.parametrize(
    ("channels", "name"), [("CT,PET", "CT"), ("PET", "PET"), ("MR,CT", "MR_T1")]
)
def test_the_six_sarcoma_patients_give_the_published_masks(sarcoma, channels, name):
    result = autogtv.import_dicom(
        sarcoma / "export", DATA, channels=channels, targets=f"GTV=GTV_Mass_{name}"
    )
    assert len(result.cases) == 6
    for case in result.cases:
        volumes = imported(DATA, case)
        reference = read_single(sarcoma / "reference" / case / f"{name}_mask.nii.gz")
        assert np.array_equal(volumes[-1].axial().array, reference.axial().array)
        assert max(v.grid.axial().distance_to(reference.grid.axial()) for v in volumes) < 0.05


def test_through_the_command_line_with_no_identity_in_the_data_set():
    for name in ("MRN4711", "MRN4712"):
        patient(name, InstitutionName="=St Elsewhere", PatientBirthDate="19500607")
    done = run("import", "export", DATA, "--channels", "CT,PET", "--target", "GTV=gtv*")
    assert done.returncode == 0, done.stderr
    assert (DATA / "cases.csv").read_text().splitlines()[:2] == [
        "case,patient,centre",
        "case0001,case0001,'=St Elsewhere",
    ]
    stored = repr(snapshot(DATA))
    assert not any(word in stored for word in ("Doe", "Jane", "MRN47", "19500607"))
    assert "Doe" not in done.stdout + done.stderr
    assert json.loads(Path(f"{DATA}.key.json").read_text())["patients"]["case0002"] == "MRN4712"
    ct, pet, labels = imported()
    assert ct.grid == pet.grid == labels.grid
    assert (ct.array.max(), pet.array.max(), labels.array.sum()) == (40, pytest.approx(8), 108)
    assert not open_dataset(DATA).problems


def test_a_failed_patient_is_listed_and_only_what_is_new_is_done():
    patient("A")
    _, pet = patient("B")
    shutil.move(pet.folder, "aside")
    with pytest.raises(FailedCasesError, match="patient B: there is no PET series") as caught:
        bring()
    assert list(caught.value.written) == ["case0001"]
    before = {path: path.stat().st_mtime_ns for path in DATA.glob("*Tr/case*")}
    (DATA / "cases.csv").write_text("My cases\nCase;Centre;Set;Remark\ncase0001;Bern;test;ok\n")
    shutil.move("aside", "export/elsewhere")
    assert bring().new == ["case0002"]
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert "case0001;Bern;test;ok\ncase0002;unknown;;" in (DATA / "cases.csv").read_text()
    assert bring().new == []


def test_a_changed_structure_set_is_imported_again_but_not_over_a_corrected_label():
    ct, _ = patient()
    bring()
    ct.draw("export/P1/rs", {"GTVp": box(4)})
    assert (bring().new, masks()) == (["case0001"], {"GTV": 48})
    label = DATA / "labelsTr/case0001.nii.gz"
    label.write_bytes(corrected := label.read_bytes() + b"\0")
    assert bring().new == []
    ct.draw("export/P1/rs", {"GTVp": box(2)})
    with pytest.raises(FailedCasesError, match="Move that away"):
        bring()
    assert label.read_bytes() == corrected


def test_it_does_not_mix_with_another_data_set(dataset):
    patient()
    with pytest.raises(InputError, match="no import made it"):
        autogtv.import_dicom("export", dataset, targets="GTVp")
    bring()
    with pytest.raises(InputError, match="has the channels CT, PET and the targets GTV"):
        bring(channels="CT")
    Path(f"{DATA}.key.json").unlink()
    with pytest.raises(InputError, match="Put it back"):
        bring()


def test_matches_are_merged_and_overlapping_targets_survive():
    rois = {"GTVn1": box(2, x=10), "gtvn2": box(2, x=-10), "GTVn+5mm": box(16), "zGTVn": box(14)}
    patient("A", rois | {"GTVp": box(4), "CTV": box(6, x=6)})
    patient("B", {"GTVp": box(4), "GTVn": box(2, x=4), "CTV": box(10)})
    bring("GTVp", "GTVn=*GTVn*", "CTV")
    assert masks("case0001") == {"GTVp": 48, "GTVn": 24, "CTV": 108}
    assert masks("case0002") == {"GTVp": 48, "GTVn": 12, "CTV": 300}
    described = json.loads((DATA / "dataset.json").read_text())
    values = {value for listed in list(described["labels"].values())[1:] for value in listed}
    assert values == set(range(1, len(values) + 1))  # nnU-Net takes no gaps.


def test_absent_is_not_the_same_as_not_contoured():
    patient("A", {"GTVp": box(), "GTVn": []})
    bring("GTVp", "GTVn")
    assert open_dataset(DATA).not_contoured("case0001") == ("GTVn",)
    assert bring("GTVp", "GTVn", absent=["gtvn"]).new == []
    assert open_dataset(DATA).not_contoured("case0001") == ()


@pytest.mark.parametrize(
    ("meaning", "names"),
    {
        "primary": ["GTVp", "GTV_T", "GTVnx", "gtv primary", "GTVp_70", "GTV-T1"],
        "nodes": ["GTVn", "GTV_N", "GTVnd", "GTVn1", "GTV LN left", "GTVnR"],
        "unclear": ["GTV", "gtv 70", "GTV-1", "GTV_PET", "GTV T+N", "iGTV", "PTV_GTVp", "GTVn_2+3"],
        "CTV": ["CTV", "CTV_54", "ctv1"],
        "aid": [
            "zGTV",
            "GTVp_opt",
            "ring 1",
            "GTV+5mm",
            "GTVp old",
            "GTVold",
            "CTV-GTV",
            "Lungs-GTVp",
        ],
        "other": ["Parotid_L", "PTV70", "String", "Gold marker", "Zygoma"],
    }.items(),
)
def test_what_names_mean(meaning, names):
    assert {name: meaning_of(name) for name in names} == dict.fromkeys(names, meaning)


def test_a_pattern_does_not_put_the_primary_among_the_nodes():
    patient(rois={"GTVnx": box(), "GTVnd": box(2, x=12)})
    with pytest.raises(FailedCasesError, match="'GTVnx', which by its name is the primary"):
        bring("GTVn=GTVn*")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "ROIs of 2026\t\t\n\n" + text.upper().replace(",", "\t") + "\t\t\t\n",
    ],
)
def test_the_table_is_proposed_edited_and_passed_back(saved):
    patient("A", {"GTV_T": box(), "GTVnd": box(2, x=12), "=1+1": box(), "GTV old": box(9)})
    patient("B", {"gtv_t": box(2), "GTV 70": box(4)})
    table = autogtv.import_dicom("export", DATA).roi_table
    rows = [line.split(",")[:3] for line in table.read_text().splitlines()]
    assert rows[1:] == [
        ["GTV_T", "2", "GTVp"],
        ["GTVnd", "1", "GTVn"],
        ["GTV 70", "1", "?"],
        ["GTV old", "1", ""],
        ["'=1+1", "1", ""],
    ]
    with pytest.raises(InputError, match="leaves 'GTV 70' undecided"):
        bring(rois=table)
    table.write_text(saved(table.read_text().replace("?", "gtvp")), newline="")
    autogtv.import_dicom("export", DATA)  # Listing again keeps what was decided.
    bring(rois=table)
    assert [list(masks(case).values()) for case in ("case0001", "case0002")] == [[108, 12], [48, 0]]
    patient("C", {"GTV_T": box(), "GTV node 3": box(2, x=12)})
    with pytest.raises(FailedCasesError, match="'GTV node 3' may be a target"):
        bring(rois=table)


def test_of_several_sets_the_planned_one_comes_first_then_the_approved_one():
    ct, _ = patient()
    second = ct.draw("export/second", {"GTVp": box(4)})
    with pytest.raises(FailedCasesError, match=r"could be RTSTRUCT 'rs' .* or RTSTRUCT 'second'"):
        bring()
    bring(series=["second"])
    assert masks() == {"GTV": 48}
    ct.draw("export/third", {"GTVp": box(2)}, ApprovalStatus="APPROVED")
    bring()
    assert masks() == {"GTV": 12}
    reference = [item(ReferencedSOPInstanceUID=dcmread(second).SOPInstanceUID)]
    store(
        "export/rp", "RTPLAN", ApprovalStatus="APPROVED", ReferencedStructureSetSequence=reference
    )
    bring()
    assert masks() == {"GTV": 48}


def test_our_own_output_is_never_learnt_from():
    patient()
    bring("GTVp")
    own = autogtv.write_rtstruct(DATA / "labelsTr/case0001.nii.gz", "export", "export/P1", seg=True)
    assert bring("GTVp").new == []
    Path("export/P1/rs").unlink()
    with pytest.raises(FailedCasesError, match="autogtv's own"):
        bring("GTVp")
    edit([own], Manufacturer="a planning system")
    with pytest.raises(FailedCasesError, match="no structure set"):
        bring("GTVp")
    edit([own], ApprovalStatus="APPROVED")
    assert bring("GTVp").new == ["case0001"]


def test_the_set_names_its_ct_and_an_uncorrected_pet_is_not_used():
    ct, pet = patient()
    Slices("export/contrast").write(lambda points: 0 * points[..., 0] + 300)
    Slices("export/nac", "PT").write(lambda points: uptake(points) / 2, CorrectedImage=["DECY"])
    bring()
    assert [volume.array.max() for volume in imported()] == [40, pytest.approx(8), 1]
    ct.draw("export/P1/rs", {"GTVp": box()}, references=False)
    with pytest.raises(FailedCasesError, match=r"could be CT .* or CT"):
        bring()
    shutil.rmtree(pet.folder)
    with pytest.raises(FailedCasesError, match="not attenuation-corrected"):
        bring(series=[ct.uid])


def test_one_mr_sequence_does_not_stand_in_for_another():
    patient()
    Slices("export/mr", "MR").write(uptake, SeriesDescription="t2_tse_tra")
    with pytest.raises(FailedCasesError, match="there is no T1 series"):
        bring(channels="CT,T1")
    assert bring(channels="CT,T1", series=["T1=*tse*"]).new == ["case0001"]


def test_contours_drawn_on_the_pet_are_moved_to_the_ct():
    _, pet = patient(rois={})
    pet.draw("export/P1/rs", {"GTVp": box(8, x=4)})
    bring()
    assert centroid(imported()[-1]) == pytest.approx([4, 0, 0], abs=0.01)
    assert masks()["GTV"] == pytest.approx(8 * 8 * 3, rel=0.07)


def test_contours_land_on_slices_of_two_thicknesses():
    ct = Slices(heights=(-12, -9, -6, -3, 0, 6, 12, 18)).write()
    ct.draw("export/rs", {"GTVp": box(2, heights=[-9]) + box(4, heights=[12])})
    bring(channels="CT")
    labels = imported()[-1]
    areas = dict(zip(centres(labels)[:, 0, 0, 2], labels.array.sum(axis=(1, 2)), strict=True))
    assert (areas[-9], areas[-6], areas[6], areas[12], areas[18]) == (4, 0, 0, 16, 0)
    assert sum(areas.values()) == 4 + 2 * 16


@pytest.mark.parametrize(
    "trait", [{"PatientName": "Roe^Richard"}, {"PatientBirthDate": "19610101"}]
)
def test_two_people_under_one_id_are_refused(trait):
    _, pet = patient(PatientBirthDate="19500607")
    edit(pet.paths, **trait)
    with pytest.raises(FailedCasesError, match="may be of different patients"):
        bring()


def test_a_missing_weight_is_supplied_and_recorded():
    _, pet = patient("00123")
    edit(pet.paths, SUVType="IBW", PatientSex="M", PatientSize=1.52)
    with pytest.raises(FailedCasesError, match="no weight"):
        bring()
    Path("fix.csv").write_text("Patient ID;Weight (kg);Centre\n123;72,0;Ghent\n")
    bring(patients="fix.csv")
    assert imported()[1].array.max() == pytest.approx(8 * 72 / 48)
    assert json.loads((DATA / "import/case0001.json").read_text())["overrides"]["weight_kg"] == 72
    assert open_dataset(DATA).table["case0001"].centre == "ghent"
    Path("fix.csv").write_text("patient,wieght\n123,72\n")
    with pytest.raises(InputError, match="needs a header row"):
        bring(patients="fix.csv")


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("own_grid", [False, True])
def test_labels_from_a_seg(kind, own_grid):
    ct = Slices().write(**BLANK_FOR_HIGHDICOM, SliceThickness=3)
    labels = np.zeros((11, 24, 28), np.uint8)
    labels[2:4, 3:9, 5:20], labels[8, 20, 20] = 1, 2
    pixels = labels
    if own_grid:  # Twice as fine in plane, three times across, and upside down.
        affine = np.eye(4)
        affine[:3] = [[0, 0, 1, -27.5], [0, -1, 0, 23.5], [-1, 0, 0, 16]]
        fine = np.kron(labels, np.ones((3, 2, 2), np.uint8))[::-1, ::-1]
        pixels = highdicom.Volume(fine, affine, "PATIENT", ct.frame_uid)
    code = Code("85756007", "SCT", "Tissue")
    segments = [
        highdicom.seg.SegmentDescription(n, name, code, code, "MANUAL")
        for n, name in ((1, "GTVp"), (2, "GTVn"))
    ]
    sources = [dcmread(path) for path in ct.paths]
    highdicom.seg.Segmentation(
        sources, pixels, kind, segments, named(1), 1, named(2), 1, *"abcd"
    ).save_as("export/seg")
    bring("GTVp", "GTVn", channels="CT")
    assert np.array_equal(imported()[-1].array, labels)


def test_a_draft_does_not_win_because_the_approved_set_has_other_names():
    ct, _ = patient(SeriesNumber=2)
    edit(["export/P1/rs"], SeriesNumber=2)
    ct.draw("export/final", {"GTV_70": box(4)}, ApprovalStatus="APPROVED")
    with pytest.raises(FailedCasesError, match=r"'final' .* counts before"):
        bring()
    bring("GTV=GTV*", series=["2"])
    assert masks() == {"GTV": 48}


def test_a_patient_with_an_unused_node_is_not_free_of_nodes(caplog):
    patient(rois={"GTVp": box(), "GTVn 2cm": box(2, x=12)})
    bring("GTVp", "GTVn=GTVn*", absent=["GTVn"])
    assert open_dataset(DATA).not_contoured("case0001") == ("GTVn",)
    assert "'GTVn 2cm' of 1 patient(s) is not part of GTVn" in caplog.text


def test_nnunet_is_told_to_paint_the_outer_region_with_a_value_of_its_own():
    patient(rois={"GTVp": box(10), "CTV": box(12)})
    bring("GTVp", "CTV")
    assert json.loads((DATA / "dataset.json").read_text())["regions_class_order"] == [2, 3]


def test_another_study_under_the_same_id_does_not_replace_a_case():
    ct, _ = patient()
    bring()
    before = snapshot(DATA)
    edit(ct.paths, StudyInstanceUID=named("elsewhere"))
    with pytest.raises(FailedCasesError, match="imported from another study"):
        bring()
    assert snapshot(DATA) == before


def test_a_second_copy_of_a_set_and_faults_in_unused_series_do_not_matter():
    _, pet = patient()
    edit([shutil.copy("export/P1/rs", "export/copy")], InstanceCreationTime="120000")
    edit(Slices("export/mr", "MR").write().paths, PixelSpacing=None)
    edit(pet.paths[:1], Rows=None)
    assert bring(channels="CT").new == ["case0001"]
    shutil.rmtree(DATA)
    with pytest.raises(FailedCasesError, match="no number of rows"):
        bring()
