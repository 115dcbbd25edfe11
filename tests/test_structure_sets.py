"""Reading and writing structure sets and SEGs."""

import subprocess
from pathlib import Path
from tempfile import mkdtemp

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from pydicom import dcmread
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import autogtv
from autogtv import AutogtvError, Grid, InputError, Volume
from autogtv.dicom import structure_set_writer
from autogtv.dicom.filling import fill_loops
from autogtv.dicom.image_writer import write_series
from autogtv.dicom.tracing import MAX_POINTS, trace_loops
from autogtv.targets import Target
from autogtv.workflows.converting import write_dicom_contours
from tests.dicom_support import (
    Slices,
    box,
    centres,
    edit,
    filled,
    needs,
    read_patient,
    read_series,
    square,
    unpacked,
)
from tests.support import run, save, voxels
from tests.test_dicom_series import LAYOUTS, write_multi_frame

GTV = [Target(name="GTV", values=[1], written_as=1)]
PLAIN = Grid((6, 40, 44), (3, 1.25, 1), (-20, -31.5, 12))


def awkward_mask(shape=PLAIN.shape):
    """A ring with an island, holes, lone voxels, corners that touch, the border, and noise."""
    mask = np.zeros(shape, np.uint8)
    radius = np.hypot(*(np.indices(shape[1:]) - 18))
    mask[1] = ((radius < 15) & (radius > 8)) | (radius < 3)
    mask[2, 5, 5] = mask[2, 6, 6] = mask[2, 20, 30] = mask[2, 0, 0] = mask[2, -1, -1] = 1
    mask[3] = 1
    mask[3, 4:30:5, 3:40:4] = 0
    mask[5] = np.random.default_rng(0).random(shape[1:]) < 0.55
    return mask


def drawn(rois, **options):
    Slices().write().draw("export/rs", rois, **options)
    patient = read_patient()
    return {
        roi.name: filled(patient.outlines[0], patient.series[0], roi.name)
        for roi in patient.outlines[0].rois
    }


@given(st.integers(0, 2**32 - 1))
def test_filling_agrees_with_matplotlib(seed):
    random, plane = np.random.default_rng(seed), np.zeros((20, 25), bool)
    loop = random.uniform(-6, 30, (random.integers(3, 12), 2))
    fill_loops(plane, [loop])
    inside = Polygon(loop).contains_points(np.indices(plane.shape).reshape(2, -1).T)
    assert np.array_equal(plane.ravel(), inside)


def test_holes_islands_copies_and_stray_loops():
    loops = [square(0, 12), square(0, 8), square(0, 2), square(0, 12)]
    loops += [[(1, 1, 3), (9, 9, 3)], [(5, 5, 6)]]
    mask = drawn({"ring": loops})["ring"]
    assert mask.sum(axis=(1, 2)).tolist() == [0] * 5 + [12**2 - 8**2 + 2**2] + [0] * 5


def test_contours_snap_to_a_slice_and_two_planes_never_cancel():
    mask = drawn({"GTV": [square(-0.6), square(0.7), square(7.4)]})["GTV"]
    assert mask.sum(axis=(1, 2)).tolist() == [0] * 5 + [36, 0, 36, 0, 0, 0]


def test_rois_keep_their_names_and_places():
    masks = drawn({"left": box(2, x=10), "empty": [], "right": box(4, x=-10)}, references=False)
    assert {name: mask.sum() for name, mask in masks.items()} == {"left": 12, "right": 48}
    assert Slices().points[masks["left"]].mean(axis=0) == pytest.approx([10, 0, 0])


def test_a_contour_of_over_64_kb():
    angles = np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    with pytest.warns(UserWarning, match="64 kByte"):
        mask = drawn({"GTV": [np.c_[15 * np.cos(angles), 15 * np.sin(angles), 0 * angles]]})["GTV"]
    assert np.array_equal(mask[5], np.linalg.norm(Slices().points[5], axis=-1) < 15)


@pytest.mark.parametrize(
    ("loop", "cause"),
    [
        (square(21), "beyond the slices"),
        (square(1.5), "halfway"),
        ([(0, -6, -6), (0, 6, -6), (0, 6, 6)], "not parallel"),
    ],
)
def test_a_contour_that_fits_no_slice_is_refused(loop, cause):
    with pytest.raises(InputError, match=cause):
        drawn({"GTV": [square(0), loop]})


def test_a_structure_set_that_is_cut_short_is_refused():
    path = Slices().write().draw("export/rs", {"GTV": box()})
    path.write_bytes(path.read_bytes()[:-170])
    with pytest.raises(InputError, match="cut short"):
        read_patient()


def round_trip(folder, labels_of):
    series = read_series(folder)
    labels = labels_of(series.stack.shape)
    paths = Path(folder, "rs.dcm"), Path(folder, "seg.dcm")
    write_dicom_contours(*paths, series, series.stack.label_volume(labels), GTV)
    patient = read_patient(folder)
    assert len(patient.outlines) == 2
    for outlines in patient.outlines:
        assert np.array_equal(filled(outlines, patient.series[0], "GTV"), labels)


@given(st.integers(0, 2**32 - 1), st.booleans(), st.booleans())
def test_random_masks_on_random_grids_round_trip(seed, uneven, tilted):
    random, folder = np.random.default_rng(seed), mkdtemp(dir=".")
    axes = Rotation.random(rng=random).as_matrix()
    gaps = np.repeat(random.uniform(0.6, 5) * np.array([1, 1 + uneven]), 3)
    Slices(
        folder,
        size=tuple(random.integers(1, 30, 2).tolist()),
        spacing=random.uniform(0.3, 5, 2),
        orientation=axes[:2].ravel(),
        heights=np.cumsum([0, *gaps]),
        table=axes[2] + tilted * random.uniform(-0.4, 0.4) * axes[1],
        centre=random.uniform(-900, 900, 3),
    ).write()

    def blobs(shape):
        noise = gaussian_filter(random.normal(size=shape), random.uniform(0, 2))
        return (noise > np.quantile(noise, random.random())).astype(np.uint8)

    round_trip(folder, blobs)


def test_a_multi_frame_image_takes_contours():
    write_multi_frame(
        Slices("single", size=PLAIN.shape[1:], heights=range(0, 18, 3)).write(), "export/ct"
    )
    round_trip("export", awkward_mask)
    contour = dcmread("export/rs.dcm").ROIContourSequence[0].ContourSequence[0]
    frame = dcmread("export/ct").PerFrameFunctionalGroupsSequence[
        contour.ContourImageSequence[0].ReferencedFrameNumber - 1
    ]
    assert frame.PlanePositionSequence[0].ImagePositionPatient[2] == contour.ContourData[2] == 3


@pytest.mark.parametrize("layout", LAYOUTS)
def test_contours_lie_on_their_own_slices_and_around_the_mask(layout):
    slices = Slices(**LAYOUTS[layout]).write()
    fine = Volume(np.zeros((60, 60, 60), np.uint8), Grid((60,) * 3, (0.5,) * 3, (-10, -18, -15)))
    fine.array[np.linalg.norm(centres(fine) - [5, -3, 0], axis=-1) < 10] = 1
    written = dcmread(autogtv.write_rtstruct(save("ball.nii.gz", fine), "export"))
    images = {image.SOPInstanceUID: image for image in map(dcmread, slices.paths)}
    contours = written.ROIContourSequence[0].ContourSequence
    assert len(contours) >= 4
    for contour in contours:
        points = np.reshape(contour.ContourData, (-1, 3))
        image = images[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        normal = np.cross(*np.reshape(image.ImageOrientationPatient, (2, 3)))
        assert np.abs((points - image.ImagePositionPatient) @ normal).max() < 0.002
        assert np.abs(np.linalg.norm(points - [5, -3, 0], axis=1) - 10).max() < 1.6


def test_a_long_outline_is_split():
    mask = np.random.default_rng(1).random((120, 130)) < 0.7
    loops, again = list(trace_loops(mask)), np.zeros_like(mask)
    fill_loops(again, loops)
    assert np.array_equal(again, mask)
    assert all(3 <= len(loop) <= MAX_POINTS and (loop[0] != loop[-1]).any() for loop in loops)


@pytest.fixture
def written():
    write_series(Path("ct"), Volume(np.zeros(PLAIN.shape), PLAIN), "CT", "P1")
    save("label.nii.gz", Volume(awkward_mask(), PLAIN))
    done = run("rtstruct", "label.nii.gz", "ct", "--name", "1=GTVp", "--name", "2=Cord", "--seg")
    assert done.returncode == 0, done.stderr
    return Path("label.rtstruct.dcm"), Path("label.seg.dcm")


def test_it_is_marked_automatic_and_unapproved(written):
    dataset = dcmread(written[0])
    assert dataset.ApprovalStatus == "UNAPPROVED"
    assert dataset.file_meta.TransferSyntaxUID.is_implicit_VR
    rois = [(roi.ROIName, roi.ROIGenerationAlgorithm) for roi in dataset.StructureSetROISequence]
    assert rois == [("GTVp", "AUTOMATIC"), ("Cord", "AUTOMATIC")]
    assert [o.RTROIInterpretedType for o in dataset.RTROIObservationsSequence] == ["GTV", "ORGAN"]


def errors_in(path):
    checked = subprocess.run(["dciodvfy", path], capture_output=True, text=True, check=False)
    assert any(kind in checked.stderr for kind in ("RTStructureSet", "Segmentation", "Image"))
    return [line for line in checked.stderr.splitlines() if line.startswith("Error")]


@needs("dciodvfy")
def test_dciodvfy_finds_no_error(written):
    write_series(Path("pet"), Volume(np.ones(PLAIN.shape), PLAIN), "PT", "P1")
    for path in (*written, "ct/CT0000.dcm", "pet/PT0000.dcm"):
        assert errors_in(path) == []


@needs("dciodvfy")
@needs("plastimatch")
def test_a_real_patient_passes_both_checks():
    data = unpacked("sarcoma", ".")
    label, ct = data / "reference/STS_002/CT_mask.nii.gz", data / "export/STS_002/CT/image"
    path = autogtv.write_rtstruct(label, data / "export/STS_002", "out", seg=True)
    assert errors_in(path) == errors_in("out/CT_mask.seg.dcm") == []
    assert np.array_equal(by_plastimatch(path, ct, "Label_1"), voxels(label))


def by_plastimatch(path, ct, name):
    words = ["--input", path, "--referenced-ct", ct, "--output-prefix", "read"]
    subprocess.run(["plastimatch", "convert", *words], capture_output=True, check=True)
    return sitk.GetArrayFromImage(sitk.ReadImage(f"read/{name}.mha"))


@needs("plastimatch")
def test_plastimatch_reads_the_mask_back_unchanged(written):
    assert np.array_equal(by_plastimatch(written[0], "ct", "GTVp"), awkward_mask())


def test_highdicom_reads_the_seg(written):
    uids = [dcmread(path).SOPInstanceUID for path in sorted(Path("ct").iterdir())]
    planes = highdicom.seg.segread(written[1]).get_pixels_by_source_instance(
        uids, combine_segments=True, assert_missing_frames_are_empty=True
    )
    assert np.array_equal(planes, awkward_mask())


@pytest.mark.parametrize(
    ("character_set", "name", "roi"),
    [
        ("ISO_IR 192", "Łukasiewicz^王", "GTV"),
        ("ISO_IR 144", "Иванов^Иван", "GTV"),
        ("ISO_IR 144", "Иванов^Иван", "Tumör"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "GTV"),
        ("ISO_IR 100", "Müller^Jörg", "腫瘍"),
    ],
)
def test_a_name_outside_latin_1_is_kept(character_set, name, roi):
    Slices().write(SpecificCharacterSet=character_set, PatientName=name)
    grid = read_series().stack.grid
    label = save("label.nii.gz", Volume(np.ones(grid.shape, np.uint8), grid))
    written = dcmread(autogtv.write_rtstruct(label, "export", names={1: roi}, seg=True))
    assert (written.PatientName, written.StructureSetROISequence[0].ROIName) == (name, roi)
    assert dcmread("label.seg.dcm").PatientName == name


def test_a_file_that_reads_back_wrongly_is_not_given_out(monkeypatch):
    Slices().write()
    series = read_series()
    monkeypatch.setattr(
        structure_set_writer, "trace_loops", lambda mask: [loop + 1 for loop in trace_loops(mask)]
    )
    labels = series.stack.label_volume(np.ones(series.stack.shape, np.uint8))
    with pytest.raises(AutogtvError, match="read back with"):
        write_dicom_contours(Path("out/rs.dcm"), None, series, labels, GTV)
    assert not list(Path("out").iterdir())


def test_a_label_of_another_scan_is_refused():
    edit(Slices().write().paths, SeriesDescription="planning")
    far = Volume(np.ones((4, 4, 4), np.uint8), Grid((4, 4, 4), (3, 3, 3), (0, 0, 12)))
    with pytest.raises(InputError, match="25% of the label lies outside CT 'planning'"):
        autogtv.write_rtstruct(save("far.nii.gz", far), "export")
