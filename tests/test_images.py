import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from autogtv.errors import InputError
from autogtv.geometry import Volume
from autogtv.io.images import read_volumes, write_volume
from autogtv.io.labels import read_labels
from autogtv.preprocessing.resampling import resample
from autogtv.targets import Target
from tests.support import ball_scan, save
from tests.test_geometry import from_itk, turned_grid

GTV = [Target(name="GTV", values=[1], written_as=1)]


@pytest.fixture
def oblique():
    grid = turned_grid((3, 2, 1), (10, 100, -30), 12)
    return Volume(np.random.default_rng(0).integers(0, 99, grid.shape, np.int16), grid)


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_files_agree_with_itk_in_both_directions(oblique, ending):
    odd_name = save(f"theirs{ending}", oblique).rename(f"a [1] é.v2{ending.title()}")
    write_volume(Path(f"ours{ending}"), oblique)
    for volume in (*read_volumes(odd_name), from_itk(sitk.ReadImage(f"ours{ending}"))):
        assert np.array_equal(volume.array, oblique.array)
        assert volume.grid.distance_to(oblique.grid) < 1e-3


def test_a_skewed_sform_is_read_and_written_back_without_free_text():
    affine = np.diag([2.0, 2.0, 3.0, 1.0])
    affine[0, 1] = 2e-3
    image = nibabel.Nifti1Image(np.ones((4, 5, 6, 1), np.float32), affine)
    image.header["descrip"] = b"Doe^Jane"
    nibabel.save(image, "skewed.nii.gz")
    (volume,) = read_volumes(Path("skewed.nii.gz"))
    write_volume(Path("out.nii.gz"), volume, like=Path("skewed.nii.gz"))
    written = nibabel.load("out.nii.gz")
    assert np.array_equal(written.affine, nibabel.load("skewed.nii.gz").affine)
    assert (written.header["qform_code"], written.header["sform_code"]) == (0, 2)
    assert written.header["descrip"] == b""


def test_scaling_units_and_stacked_channels():
    image = nibabel.Nifti1Image(np.arange(48, dtype=np.int16).reshape(2, 3, 4, 2), np.eye(4) / 500)
    image.header.set_xyzt_units("meter")
    image.header.set_slope_inter(2, -1024)
    nibabel.save(image, "stack.nii")
    first, second = read_volumes(Path("stack.nii"))
    assert first.grid.spacing == pytest.approx((2, 2, 2))
    assert np.array_equal(second.array.T, nibabel.load("stack.nii").get_fdata()[..., 1])


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_a_truncated_file_is_refused(ending, kept):
    path = save(f"cut{ending}", ball_scan(0)[0])
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cannot be read"):
        read_volumes(path)


def test_a_flipped_bit_is_refused():
    content = bytearray(gzip.compress(save("plain.nii", ball_scan(0)[0]).read_bytes(), 0))
    content[5000] ^= 1
    Path("flipped.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match="CRC"):
        read_volumes(Path("flipped.nii.gz"))


def test_an_absurd_size_is_refused_with_the_limit():
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    header["vox_offset"] = 352
    Path("huge.nii").write_bytes(header.binaryblock + bytes(1000))
    with pytest.raises(InputError, match="limit is 2,147,483,648"):
        read_volumes(Path("huge.nii"))


def test_labels_stored_as_floats_are_rounded():
    label = ball_scan(0)[2]
    path = save("label.nii", Volume(label.array * np.float32(0.9999), label.grid))
    assert np.array_equal(read_labels(path, GTV).array, label.array)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (0.4, "not whole numbers: 0.4"),
        (np.nan, "not whole numbers: nan"),
        (257, "holds 257"),
        (-1, "holds -1"),
    ],
)
def test_wrong_label_values_are_named(value, message):
    label = ball_scan(0)[2]
    path = Path("label.nii")
    write_volume(path, Volume(np.where(label.array, np.float32(value), np.float32(0)), label.grid))
    with pytest.raises(InputError, match=message):
        read_labels(path, GTV)


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_damage_inside_a_compressed_stream_is_refused(ending):
    path = Path(f"damaged{ending}")
    write_volume(path, ball_scan(0)[0])
    content = path.read_bytes()
    path.write_bytes(content[:9000] + bytes(200) + content[9200:])
    with pytest.raises(InputError, match="cannot be read"):
        read_volumes(path)


def test_a_big_endian_file_is_resampled():
    header = nibabel.Nifti1Header(endianness=">")
    header.set_data_dtype(">i2")
    nibabel.save(nibabel.Nifti1Image(np.full((3, 3, 3), 7, ">i2"), np.eye(4), header), "big.nii")
    (volume,) = read_volumes(Path("big.nii"))
    assert (resample(volume, volume.grid) == 7).all()
