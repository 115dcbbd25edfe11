"""Volumes as SimpleITK images, and the file formats that SimpleITK reads for us."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from autogtv.geometry import Array, Grid, Volume

_CHUNK_BYTES = 2**16
_COMPRESSED_HEADER = re.compile(
    rb"NRRD.*?\nencoding: *gz.*?\r?\n\r?\n|.*?CompressedData *= *True.*?= *LOCAL\r?\n", re.DOTALL
)


def to_itk(volume: Volume) -> sitk.Image:
    kind = volume.array.dtype.newbyteorder("=")
    array = np.ascontiguousarray(volume.array, np.float32 if kind == np.float16 else kind)
    return placed_image(array, volume.grid)


def placed_image(array: Array, grid: Grid) -> sitk.Image:
    """A fourth axis holds the parts of a vector."""
    image: sitk.Image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
    _, spacing, origin, direction = grid.to_xyz()
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection(direction)
    return image


@contextmanager
def opened(path: Path) -> Iterator[tuple[Grid, int, Callable[[], Array]]]:
    """As ``nifti.opened``."""
    reader = _reader(path)
    reader.ReadImageInformation()
    dimensions = reader.GetDimension()
    kept = min(dimensions, 3)
    direction = np.eye(3)
    direction[:kept, :kept] = np.reshape(reader.GetDirection(), (dimensions, -1))[:kept, :kept]
    size, spacing, origin = reader.GetSize(), reader.GetSpacing(), reader.GetOrigin()
    grid = Grid.from_xyz((*size, 1)[:3], (*spacing, 1.0)[:3], (*origin, 0.0)[:3], direction)
    yield grid, int(np.prod(size[3:])) * reader.GetNumberOfComponents(), partial(_voxels, path)


def _voxels(path: Path) -> Array:
    _check_compression(path)
    image = _reader(path).Execute()
    array: Array = sitk.GetArrayFromImage(image)
    return np.moveaxis(array, -1, 0) if image.GetNumberOfComponentsPerPixel() > 1 else array


def write(path: Path, volume: Volume) -> None:
    sitk.WriteImage(to_itk(volume), str(path), useCompression=True, imageIO=_format(path))


def _check_compression(path: Path) -> None:
    """ITK takes whatever a damaged stream unpacks to."""
    with path.open("rb") as file:
        header = _COMPRESSED_HEADER.match(file.read(_CHUNK_BYTES))
        if header is None or b"data file" in header[0]:
            return
        file.seek(header.end())
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
        while not stream.eof:
            if not (chunk := file.read(_CHUNK_BYTES)):
                raise EOFError("it is cut short")
            stream.decompress(chunk)


def _reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_format(path))
    reader.SetFileName(str(path))
    return reader


def _format(path: Path) -> str:
    return "NrrdImageIO" if path.suffix.lower() == ".nrrd" else "MetaImageIO"
