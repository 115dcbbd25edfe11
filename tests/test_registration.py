"""Bringing a PET from another day onto the planning CT."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

import autogtv
from autogtv import FailedCasesError, Grid, Volume
from autogtv.phantoms import make_phantom
from autogtv.preprocessing.motion import Motion
from autogtv.registration.aligning import judge_motion
from benchmarks.registration import measure
from tests.dicom_support import (
    Slices,
    box,
    centres,
    decimals,
    edit,
    imported,
    item,
    store,
    unpacked,
    uptake,
)
from tests.support import REAL_DATA, centroid

DATA = Path("Dataset001_Test")


def rigid(degrees, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift
    return matrix


def moved(matrix, points):
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def stated(matrix):
    return [item(FrameOfReferenceTransformationMatrix=decimals(matrix))]


def link(frame, *matrices):
    steps = [step for matrix in matrices for step in stated(matrix)]
    return item(FrameOfReferenceUID=frame, MatrixRegistrationSequence=[item(MatrixSequence=steps)])


def apart(hot_spot):
    """A CT, and a PET in another frame of reference with its hot spot there."""
    ct = Slices().write()
    ct.draw("export/rs", {"GTV": box()})
    pet = Slices(
        "export/pet", "PT", frame="other", heights=range(-30, 31, 2), centre=np.round(hot_spot)
    )
    return ct, pet.write(lambda points: uptake(points - hot_spot))


def hot_spot_on_the_ct(**options):
    result = autogtv.import_dicom("export", DATA, channels="CT,PET", targets="GTV", **options)
    pet = imported()[1]
    return centroid(Volume(pet.array > 4.5, pet.grid)), result.flags["case0001"]


def test_a_rigid_reg_object_in_a_third_frame():
    of_ct, of_pet = rigid([0, 0, 9], [5, 0, -40]), rigid([6, 0, 0], [-70, 20, 300])
    ct, pet = apart(moved(np.linalg.inv(of_pet) @ of_ct, [4, -3, 2]))
    halves = rigid([6, 0, 0], [0, 0, 0]), rigid([0, 0, 0], of_pet[:3, 3])
    links = [link(pet.frame_uid, *halves), link(ct.frame_uid, of_ct)]
    store("export/reg", "REG", FrameOfReferenceUID="1.2.3", RegistrationSequence=links)
    place, flags = hot_spot_on_the_ct()
    assert (place, flags) == (pytest.approx([4, -3, 2], abs=0.4), ())
    assert json.loads((DATA / "import/case0001.json").read_text())["alignment"] == {
        "PET": "REG object"
    }
    assert Image.open(DATA / "import/case0001.registration.png").width == 960


def test_two_reg_objects_that_differ_are_not_chosen_between():
    ct, pet = apart([0, 0, 100])
    for name, matrix in (
        ("auto", rigid([0, 0, 0], [6, 0, -100])),
        ("manual", rigid([0, 0, 20], [0, 0, -100])),
    ):
        links = [link(pet.frame_uid, matrix)]
        store(
            f"export/{name}",
            "REG",
            FrameOfReferenceUID=ct.frame_uid,
            RegistrationSequence=links,
            SeriesDescription=name,
        )
    with pytest.raises(FailedCasesError, match="the registration could be REG 'auto'"):
        hot_spot_on_the_ct()
    place, flags = hot_spot_on_the_ct(series=["manual"])
    assert place == pytest.approx([0, 0, 0], abs=0.4)
    assert flags == ("the registration (REG object) is doubtful: it turns by 20 degrees",)


def test_a_deformable_reg_object_leads_the_other_way():
    before, after = rigid([0, 0, 90], [10, 0, 50]), rigid([0, 0, -90], [0, 30, 0])
    offset = np.array([3, -2, 4], "<f4")
    ct, pet = apart(moved(after, moved(before, [4, -3, 2]) + offset))
    grid = item(
        ImagePositionPatient=[-40, -40, -40],
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        GridDimensions=[3, 5, 9],
        GridResolution=[40.0, 20.0, 10.0],
        VectorGridData=np.tile(offset, 135).tobytes(),
    )
    source = item(
        SourceFrameOfReferenceUID=pet.frame_uid,
        PreDeformationMatrixRegistrationSequence=stated(before),
        PostDeformationMatrixRegistrationSequence=stated(after),
        DeformableRegistrationGridSequence=[grid],
    )
    store(
        "export/reg",
        "REG",
        FrameOfReferenceUID=ct.frame_uid,
        DeformableRegistrationSequence=[source],
    )
    assert hot_spot_on_the_ct()[0] == pytest.approx([4, -3, 2], abs=0.6)


def test_a_pet_that_nothing_links_to_the_ct_is_refused():
    apart([0, 0, 0])
    with pytest.raises(FailedCasesError, match="different frames of reference, and nothing links"):
        hot_spot_on_the_ct()


def test_a_target_outside_the_pet_is_flagged():
    Slices().write().draw("export/rs", {"GTV": box()})
    Slices("export/pet", "PT", heights=range(0, 16, 3)).write(uptake)
    assert hot_spot_on_the_ct()[1] == ("33% of the contour lies outside the PET",)


def sampled(volume, to_phantom, outside):
    def values(points):
        places = np.moveaxis(volume.grid.to_index(moved(to_phantom, points)), -1, 0)
        return map_coordinates(volume.array.astype(float), places, order=1, cval=outside)

    return values


def test_without_a_reg_the_pets_own_ct_is_registered(capfd):
    phantom, there = make_phantom(1), rigid([5, -3, 7], [30, -50, 400])
    layout = {"size": (60, 60), "spacing": (3.5, 3.5), "heights": range(-80, 120, 4)}
    planning = Slices(**layout).write(sampled(phantom.ct, np.eye(4), -1000))
    planning.draw("export/rs", {"GTV": box(heights=[0])})
    layout |= {"frame": "other", "centre": there[:3, 3], "heights": range(-70, 140, 4)}
    Slices("export/own", **layout).write(sampled(phantom.ct, np.linalg.inv(there), -1000))
    Slices("export/pet", "PT", **layout).write(sampled(phantom.pet, np.linalg.inv(there), 0))
    _, flags = hot_spot_on_the_ct()
    pet = imported()[1]
    truth, neck = sampled(phantom.pet, np.eye(4), 0)(centres(pet)), centres(pet)[..., 2] < 25
    spots = [centroid(Volume((values > 4) & neck, pet.grid)) for values in (pet.array, truth)]
    assert (np.linalg.norm(spots[0] - spots[1]) < 1.5, flags) == (True, ())
    assert sorted(path.name for path in Path().iterdir()) == [
        DATA.name,
        f"{DATA}.key.json",
        "export",
    ]
    assert capfd.readouterr().out == ""


def test_the_signs_of_failure():
    ct = make_phantom(0).ct
    pair, grid = [("CT", ct)] * 2, Grid((20, 20, 20), (10, 10, 10), (-95, -95, -95))
    assert judge_motion(Motion(np.eye(4)), pair, stated=False) == ()
    assert (
        "bones overlap" in judge_motion(Motion(rigid([0, 0, 0], [9, 0, 0])), pair, stated=True)[0]
    )
    with pytest.raises(autogtv.InputError, match="could not be registered"):
        judge_motion(Motion(rigid([0, 0, 0], [40, 0, 0])), pair, stated=False)
    offsets = np.zeros((*grid.shape, 3))
    offsets[5, 10, 10, 0] = 25
    assert judge_motion(Motion(np.eye(4), (grid, offsets)), pair, stated=False) == (
        "it folds the body onto itself",
    )


@pytest.mark.skipif(not REAL_DATA.exists(), reason="the real data is not here")
def test_a_real_ct_that_is_moved_and_bent():
    mean_error, _, _, flags = measure(
        REAL_DATA / "Dataset002_HeadNeckTargets/imagesTr/pt_105_0000.nii.gz", 3
    )
    assert (mean_error < 2, flags) == (True, [])


def test_a_real_mr_in_another_frame_is_registered_rigidly_and_flagged():
    folder = unpacked("sarcoma", ".") / "export/STS_012"
    options = {"channels": "CT,MR", "targets": "GTV=GTV_Mass_CT"}
    autogtv.import_dicom(folder, "together", **options)
    there = rigid([3, -2, 5], [40, -30, 200])
    for path in folder.glob("MR_T1/image/*"):
        image = dcmread(path)
        axes = np.reshape(image.ImageOrientationPatient, (2, 3)) @ there[:3, :3].T
        corner = decimals(moved(there, np.array(image.ImagePositionPatient)))
        edit(
            [path],
            ImagePositionPatient=corner,
            ImageOrientationPatient=decimals(axes),
            FrameOfReferenceUID="1.2.3",
        )
    flags = autogtv.import_dicom(folder, "apart", **options).flags["STS_012"]
    assert "with an MR it cannot be checked" in flags[0]
    first, second = (imported(name, "STS_012")[1] for name in ("together", "apart"))
    middles = [centroid(Volume(mr.array > first.array.mean(), mr.grid)) for mr in (first, second)]
    assert np.linalg.norm(middles[0] - middles[1]) < 5
