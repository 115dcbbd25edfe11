"""Reading and writing image files of any supported format."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from isal import isal_zlib
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from autogtv.errors import InputError
from autogtv.geometry import Array, Grid, Volume, as_xyz
from autogtv.io import nifti
from autogtv.limits import MAX_EXTENT_MM, MAX_VOXELS

ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")
# No file is smaller than this part of its voxels: deflate shrinks by 1,032 times at most.
MOST_VOXELS_PER_BYTE = 1100

_READER_ERRORS: tuple[Any, ...] = (
    *(OSError, EOFError, ValueError, RuntimeError, zlib.error, isal_zlib.error),
    *(HeaderDataError, WrapStructError, InputError),
)


def split_ending(path: Path) -> tuple[str, str] | None:
    """An image file's stem and lower-case ending. None for other files, and for hidden ones."""
    for ending in ENDINGS:
        if path.name.lower().endswith(ending) and not path.name.startswith("."):
            return path.name[: -len(ending)], ending
    return None


def read_grid(path: Path) -> Grid:
    """The grid of a file, from its header alone."""
    with _opened(path) as (grid, _):
        return grid


def check_size(grid: Grid, channels: int, path: object) -> None:
    if prod(grid.shape) * channels > MAX_VOXELS:
        raise InputError(
            f"{path} claims {as_xyz(grid.shape)} voxels in {channels} channel(s), and the limit "
            f"is {MAX_VOXELS:,} in all. Check its header."
        )
    if max(grid.extent) > MAX_EXTENT_MM:
        raise InputError(
            f"{path} claims to span {as_xyz(grid.extent, '.0f')} mm, and the limit is "
            f"{MAX_EXTENT_MM:.0f} mm. Check the spacing in its header."
        )


def read_volumes(path: Path) -> list[Volume]:
    """The channels of a file: one, or several for a 4D file."""
    with _opened(path) as (grid, read_voxels), _reading(path):
        if _is_nifti(path) and prod(grid.shape) > MOST_VOXELS_PER_BYTE * path.stat().st_size:
            raise EOFError("it is far smaller than its header says")
        voxels = read_voxels()
    return [Volume(channel, grid) for channel in voxels.reshape(-1, *grid.shape)]


def write_volume(path: Path, volume: Volume, like: Path | None = None) -> None:
    """``like`` is an image on the same grid, whose header is kept. The write is not atomic."""
    if _is_nifti(path):
        nifti.write(path, volume, like if like and _is_nifti(like) else None)
        return
    try:
        _itk().write(path, volume)
    except RuntimeError as error:
        raise OSError(f"{path} could not be written: {_last_line(error)}") from error


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Grid, Callable[[], Array]]]:
    """The checked grid, and a function that reads the voxels."""
    if split_ending(path) is None:
        raise InputError(f"{path} is not an image file. Use {', '.join(ENDINGS)}.")
    with ExitStack() as stack:
        with _reading(path):
            opened = (nifti if _is_nifti(path) else _itk()).opened(path)
            grid, channels, read_voxels = stack.enter_context(opened)
        if channels < 1:
            raise InputError(f"{path} claims to hold no volume. Check its header.")
        check_size(grid, channels, path)
        yield grid, read_voxels


def _itk() -> ModuleType:
    from autogtv.io import itk  # Slow to import, and NIfTI needs none of it.

    return itk


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing.") from error
    except _READER_ERRORS as error:
        raise InputError(
            f"{path} cannot be read ({_last_line(error)}). Copy or export it again."
        ) from error


def _last_line(error: Exception) -> str:
    line = (str(error).strip().splitlines() or [type(error).__name__])[-1].strip(" -.")
    # ITK appends the system's last error, whether or not there was one.
    return "it is damaged or cut short" if line.startswith("Reason:") else line
