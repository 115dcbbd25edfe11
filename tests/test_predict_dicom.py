"""``autogtv predict`` on DICOM."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pydicom import dcmread

import autogtv
from autogtv import FailedCasesError, InputError
from autogtv.dicom.image_writer import write_series
from autogtv.io.cases import read_single
from tests.dicom_support import Slices, edit, filled, named, read_patient, store
from tests.support import CT_GRID, ball_scan, dice, run, save
from tests.test_registration import link, rigid


@pytest.fixture
def model(trained_once):
    return trained_once[1].model


def export(name="P1", seed=50, folder="export"):
    ct, pet, labels = ball_scan(seed)
    write_series(Path(folder, str(seed), "ct"), ct, "CT", name)
    write_series(Path(folder, str(seed), "pet"), pet, "PT", name)
    return ct, pet, labels


def test_dicom_gives_the_contour_that_arrays_give(model, predictor):
    ct, pet, truth = export()
    done = run("predict", "-m", model, "-i", "export", "-o", "export/out", "--seg")
    assert done.returncode == 0, done.stderr
    labels = read_single(Path("export/out/P1.nii.gz")).array > 0
    assert dice(labels, predictor.predict_volumes([ct, pet]).array > 0) > 0.995
    assert dice(labels, truth.array > 0) > 0.7
    patient = read_patient()
    planning = next(series for series in patient.series if series.modality == "CT")
    assert len(patient.outlines) == 2
    for outlines in patient.outlines:
        assert outlines.referenced_series == {planning.series_uid}
        assert np.array_equal(filled(outlines, planning, "GTV"), labels)
    autogtv.predict("export", "export/out", model=model)
    assert not Path("export/out/P1.seg.dcm").exists()


def test_pet_and_ct_of_different_patients_are_refused_and_the_rest_go_on(model):
    export("../good")
    export("A", 51)
    edit(Path("export/51/pet").iterdir(), PatientID="B")
    with pytest.raises(FailedCasesError) as caught:
        autogtv.predict("export", "out", model=model)
    assert [problem[:30] for problem in caught.value.problems] == [
        "case A: there is no PET series",
        "case B: there is no CT series.",
    ]
    (written,) = Path().rglob("*.rtstruct.dcm")
    assert (written.parent.name, dcmread(written).PatientID) == ("out", "../good")


def test_the_structure_set_lies_on_the_planning_ct_and_carries_its_flags(model):
    ct, _, truth = export()
    own = dcmread("export/50/ct/CT0000.dcm")
    planning = Slices(
        "export/planning",
        size=CT_GRID.shape[1:],
        spacing=CT_GRID.spacing[1:],
        heights=(np.arange(20) - 9.5) * 4,
        centre=CT_GRID.centre + np.array([0, 0, 500]),
    ).write(ct.array, PatientName=own.PatientName)
    links = [link(own.FrameOfReferenceUID, rigid([0, 0, 0], [0, 0, 500]))]
    store("export/reg", "REG", FrameOfReferenceUID=planning.frame_uid, RegistrationSequence=links)
    labels = read_single(autogtv.predict("export", "out", model=model)["P1"])
    assert labels.grid.origin[2] == 600
    assert dice(labels.array > 0, truth.array > 0) > 0.7
    written = dcmread("out/P1.rtstruct.dcm")
    assert written.FrameOfReferenceUID == planning.frame_uid
    assert "no bone to check it by" in written.StructureSetDescription
    assert json.loads(Path("out/P1.json").read_text())["flags"][0]["kind"] == "registration"
    assert Path("out/P1.registration.png").exists()


def test_of_two_cts_none_is_guessed(model):
    export()
    shutil.copytree("export/50/ct", "export/contrast")
    edit(Path("export/contrast").iterdir(), SeriesInstanceUID=named(1), SeriesNumber=7)
    with pytest.raises(FailedCasesError, match="Choose one with --series"):
        autogtv.predict("export", "out", model=model)
    autogtv.predict("export", "out", model=model, series=["7"])
    assert read_patient("out").outlines[0].referenced_series == {named(1)}


def test_an_edited_structure_set_is_not_replaced(model):
    export()
    autogtv.predict("export", "out", model=model)
    edit(["out/P1.rtstruct.dcm"], ApprovalStatus="APPROVED")
    with pytest.raises(FailedCasesError, match="did not write it as it is now"):
        autogtv.predict("export", "out", model=model)


def test_a_folder_with_neither_images_nor_dicom(model):
    Path("empty").mkdir()
    with pytest.raises(InputError, match=r"no DICOM file.* no image ending in"):
        autogtv.predict("empty", "out", model=model)


def test_an_older_ct_is_not_taken_for_the_planning_ct(model):
    export()
    Slices("export/old").write(StudyDate="19990101", PatientName="Phantom^")
    with pytest.raises(FailedCasesError, match="CT could be"):
        autogtv.predict("export", "out", model=model)
    label = save("label.nii.gz", ball_scan(50)[-1])
    planned = autogtv.write_rtstruct(label, "export/50", "export")
    edit([planned], Manufacturer="a planning system", ApprovalStatus="APPROVED")
    assert (
        read_single(autogtv.predict("export", "out", model=model)["P1"]).grid.shape == CT_GRID.shape
    )
