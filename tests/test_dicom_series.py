"""From files to volumes."""

import shutil
from pathlib import Path

import gdcm
import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread, uid
from pydicom.fileset import FileSet

from autogtv import InputError
from autogtv.dicom.export import open_export
from autogtv.io.itk import to_itk
from tests.dicom_support import (
    BLANK_FOR_HIGHDICOM,
    Slices,
    centres,
    decimals,
    edit,
    named,
    ramp,
    read_patient,
    read_series,
    store,
)

TILT = np.radians(17)
LAYOUTS = {
    "non-square": {"size": (20, 31), "spacing": (2.5, 1.25)},
    "feet first": {"orientation": (-1, 0, 0, 0, 1, 0)},
    "prone": {"orientation": (-1, 0, 0, 0, -1, 0)},
    "rows upward": {"orientation": (1, 0, 0, 0, -1, 0)},
    "sagittal": {"orientation": (0, 1, 0, 0, 0, -1), "table": (1, 0, 0)},
    "gantry tilt": {"orientation": (1, 0, 0, 0, np.cos(TILT), -np.sin(TILT))},
    "3 then 6 mm": {"heights": (-15, -12, -9, -6, -3, 3, 9, 15)},
    "6 then 3 mm, with a step between": {"heights": (-22.5, -16.5, -10.5, -4.5, 0, 3, 6, 9, 12)},
    "two ranges that overlap": {"heights": (-15, -12, -9, -6, -3, -2, 1, 4, 7, 10, 13, 16)},
}


def assert_ramp(volume, tolerance=0.6):
    points = centres(volume)
    inner = np.abs(points).max(axis=-1) < 11
    assert inner.sum() > 300
    assert np.abs(volume.array - ramp(points))[inner].max() <= tolerance


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_right_in_space(layout):
    Slices(**LAYOUTS[layout]).write(ramp, PatientPosition="FFP")
    volume = read_series().read()
    assert_ramp(volume)
    assert np.allclose(volume.grid.axes.T @ volume.grid.axes, np.eye(3))


def test_it_agrees_with_simpleitk_on_a_plain_series():
    Slices(**LAYOUTS["non-square"]).write(ramp)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames("export/ct"))
    ours = to_itk(read_series().read())
    assert np.array_equal(sitk.GetArrayFromImage(ours), sitk.GetArrayFromImage(theirs))
    assert np.allclose(
        ours.GetOrigin() + ours.GetSpacing(), theirs.GetOrigin() + theirs.GetSpacing()
    )


def test_each_slice_has_its_own_slope():
    slopes = [1, 0.25, 3, 0.5, 40, 1, 2, 0.125, 7, 1, 1.5]
    values = np.random.default_rng(0).integers(-900, 9000, (11, 24, 28)) * np.c_[slopes][..., None]
    Slices().write(values, slopes)
    assert np.array_equal(read_series().read().array, values)


@pytest.mark.parametrize(
    ("heights", "gone", "gap"),
    [
        (range(-15, 16, 3), [5], "6 mm between -3.0 and 3.0"),
        (range(-15, 16, 3), [1], "6 mm between -15.0 and -9.0"),
        (range(-15, 16, 3), [4, 5, 6], "12 mm between -6.0 and 6.0"),
        (range(-15, 16, 3), [3, 5, 7], "6 mm between -9.0 and -3.0"),
        (range(-3, 7, 3), [1], "6 mm between -3.0 and 3.0"),
        ((-15, -12, -9, -6, 0, 6, 12, 18, 24, 30, 36), [7], "12 mm between 12.0 and 24.0"),
        ((-15, -12, -9, -6, -3, 3, 9, 15, 21), [3], "6 mm between -9.0 and -3.0"),
    ],
)
def test_a_missing_slice_is_named(heights, gone, gap):
    slices = Slices(heights=tuple(heights)).write(SliceThickness=6)
    for number in gone:
        slices.paths[number].unlink()
    with pytest.raises(InputError, match=f"missing: there is a gap of {gap} mm"):
        read_series().read()


def test_copies_localisers_and_litter_are_passed_over():
    slices = Slices().write(
        ramp, StudyDate="20200101", StudyTime="1200", StudyID="1", SeriesNumber=1
    )
    file_set = FileSet()
    file_set.add(slices.paths[0])
    file_set.write("export/disc")
    edit([shutil.copy(slices.paths[3], "export/again")], SOPInstanceUID=named("new"))
    scout = Slices("export/scout", orientation=(1, 0, 0, 0, 0, -1), heights=(0,))
    scout.write(SeriesInstanceUID=slices.uid)
    Slices("export/scouts", heights=(40, 43)).write(
        SeriesInstanceUID=slices.uid, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]
    )
    Slices("export/dose", heights=(0, 3)).write(SOPClassUID=uid.SecondaryCaptureImageStorage)
    Path("export/README.txt").write_text("a viewer")
    Path("export/empty").touch()
    Path("export/loop").symlink_to(Path("export").resolve())
    volume = read_series().read()
    assert volume.grid.shape == (11, 24, 28)
    assert_ramp(volume)


def test_two_series_in_one_folder_stay_apart():
    Slices("export/a").write(ramp)
    for path in Slices("other").write().paths:
        path.rename(f"export/a/{path.name}.dcm")
    assert sorted(series.read().array.min() for series in read_patient().series) == [-1000, -301]


def test_two_phases_in_one_series_are_refused():
    first = Slices().write(ramp)
    Slices("export/late").write(SeriesInstanceUID=first.uid)
    with pytest.raises(InputError, match="two different images"):
        read_series().read()


def recoded(path, syntax):
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(syntax))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
def test_compressed_files(syntax):
    for path in Slices().write(ramp).paths:
        recoded(path, getattr(gdcm.TransferSyntax, syntax))
        assert dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_ramp(read_series().read())


def test_deflated_files_and_files_without_a_preamble():
    for number, path in enumerate(Slices().write(ramp).paths):
        dataset = dcmread(path)
        if number % 2:
            dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
            dataset.save_as(path)
        else:
            dataset.preamble = None
            del dataset.file_meta
            dataset.save_as(path, implicit_vr=True)
    assert_ramp(read_series().read())


def write_multi_frame(slices, path):
    edit(slices.paths, **BLANK_FOR_HIGHDICOM, SliceThickness=3, Manufacturer="x")
    sources = [dcmread(path) for path in slices.paths]
    image = highdicom.legacy.LegacyConvertedEnhancedCTImage(sources, named(1), 1, named(2), 1)
    Path(path).parent.mkdir(exist_ok=True)
    image.save_as(path)


def test_a_multi_frame_image():
    slopes = [0.5, 0.25] * 5 + [1]
    write_multi_frame(Slices("single").write(ramp, slopes), "export/enhanced")
    assert_ramp(read_series().read())


@pytest.mark.parametrize("padding", [-2000, 0])
def test_padding_becomes_air_and_water_stays(padding):
    values = np.full((11, 24, 28), padding)
    values[:, 2:-2, 2:-2], values[:, 10, 10] = 30, 0
    for path in Slices().write(values).paths:
        dataset = dcmread(path)
        dataset.add_new("PixelPaddingValue", "US", padding % 2**16)
        dataset.save_as(path)
    array = read_series().read().array
    assert (array[3, 0, 5], array[3, 10, 10], array[3, 5, 5]) == (-1000, 0, 30)


@pytest.mark.parametrize("kept", [0.9, 0.3])
def test_a_file_that_is_cut_short_is_named(kept):
    path = Slices().write().paths[-1]
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{path} cannot be read"):
        read_series().read()


def test_a_file_too_short_to_name_its_patient_is_reported():
    path = Slices().write().paths[-1]
    path.write_bytes(path.read_bytes()[:200])
    with open_export(Path("export")) as export:
        assert str(path) in export.damaged[0]


def test_an_absurd_size_is_refused_before_it_is_read():
    edit(Slices().write().paths, Rows=60000, Columns=60000, PixelSpacing=decimals([0.01, 0.01]))
    with pytest.raises(InputError, match="the limit is"):
        read_series().read()


def test_patients_with_blank_ids_are_kept_apart_by_study():
    for study in "ab":
        store(f"export/{study}", "CT", "", StudyInstanceUID=named(study))
    with open_export(Path("export")) as export:
        assert len(export.patients) == 2
