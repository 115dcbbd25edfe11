"""NIfTI, through nibabel.

ITK's reader turns NaN into 0, accepts a file that is cut short, refuses a slightly skewed sform
and cannot write a header back as it was.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip, igzip_threaded

from autogtv.geometry import Array, Grid, Volume
from autogtv.machine import usable_cores

BYTES_PER_THREAD = 2**25
PIECE_BYTES = 2**19
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MILLIMETRES = {1: 1000.0, 3: 0.001}
GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


@contextmanager
def opened(path: Path) -> Iterator[tuple[Grid, int, Callable[[], Array]]]:
    """The grid, how many channels are stacked on it, and a function that reads them.

    Its array reshapes to (channel, z, y, x).
    """
    with _image(path) as (image, stream):
        size = image.shape
        yield _grid(image.header, size), int(np.prod(size[3:])), partial(_voxels, image, stream)


def _grid(header: Any, size: tuple[int, ...]) -> Grid:
    if header["sform_code"] or header["qform_code"]:
        affine = RAS_TO_LPS @ header.get_best_affine()
    else:
        affine = np.diag([*header["pixdim"][1:4], 1.0])  # No orientation is stored: ITK's reading.
    affine = affine * MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)
    return Grid.from_steps((*size, 1, 1)[2::-1], affine[:3, 2::-1], affine[:3, 3])


def _voxels(image: Any, stream: Any) -> Array:
    stored = np.empty(image.shape[::-1], image.dataobj.dtype)
    stream.seek(image.dataobj.offset)
    # In pieces, since nibabel's one read of a zipped file holds all of its voxels twice.
    for piece in np.array_split(
        stored.reshape(-1).view(np.uint8), 1 + stored.nbytes // PIECE_BYTES
    ):
        if stream.readinto(piece) < len(piece):
            raise EOFError("it is cut short")
    # gzip checks its checksum only at the end of the stream.
    stream.read(1)
    slope, intercept = image.dataobj.slope, image.dataobj.inter
    if (slope, intercept) == (1, 0):
        return stored
    scaled = stored.astype(np.float32)
    scaled *= slope
    scaled += intercept
    return scaled


def write(path: Path, volume: Volume, like: Path | None) -> None:
    """``like`` lends its geometry, field for field, and none of its free text."""
    if like is None:
        affine = np.eye(4)
        affine[:3] = np.column_stack([volume.grid.steps[:, ::-1], volume.grid.origin])
        image = nibabel.Nifti1Image(volume.array.T, RAS_TO_LPS @ affine)
        image.header.set_xyzt_units("mm")
    else:
        with _image(like) as (source, _):
            image = type(source)(volume.array.T.reshape(source.shape[:3]), None)
        for field in GEOMETRY_FIELDS:
            image.header[field] = source.header[field]
    if not _zipped(path):
        path.write_bytes(image.to_bytes())
        return
    # The header is made apart, since the compressor's threads cannot seek.
    image.update_header()
    image.header.set_slope_inter(1, 0)
    image.header.set_data_offset(image.header.single_vox_offset)
    threads = min(usable_cores(), 1 + volume.array.nbytes // BYTES_PER_THREAD)
    with igzip_threaded.open(path, "wb", 1, threads=threads) as stream:
        image.header.write_to(stream)
        for plane in volume.array:
            stream.write(np.ascontiguousarray(plane, image.get_data_dtype()).data)


@contextmanager
def _image(path: Path) -> Iterator[tuple[Any, Any]]:
    # Opened here because nibabel finds no file whose ending is in mixed case.
    with igzip.open(path) if _zipped(path) else path.open("rb") as stream:
        second_version = nibabel.Nifti2Header.may_contain_header(stream.read(540))
        stream.seek(0)
        kind = nibabel.Nifti2Image if second_version else nibabel.Nifti1Image
        yield kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False), stream


def _zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
