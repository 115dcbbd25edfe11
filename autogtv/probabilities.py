"""What one model makes of one scan, before it is cut into contours."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from autogtv.documents import check_version
from autogtv.errors import InputError
from autogtv.files import atomic
from autogtv.geometry import Box, Boxed, Grid, Volume

FORMAT_VERSION = 1
CERTAIN = 60000
"""Probability 1 in 16 bits, with room above it for rounding."""
CANNOT_WIN = 0.05

Probabilities = Sequence[Volume | None]
"""For each target, its probability in units of CERTAIN around where it may be, or None."""


def place(maps: Sequence[Boxed | None], working: Grid) -> Probabilities:
    """Puts maps on the network's grid into patient space, and keeps only their likely part."""
    placed: list[Volume | None] = []
    for found in maps:
        box = found and Box.around(found.values > CANNOT_WIN * CERTAIN)
        if found and box:
            box = box.grown(1).overlap(Box.of_shape(found.values.shape)) or box
            placed.append(Volume(found.values, working.crop(found.box)).crop(box))
        else:
            placed.append(None)
    return placed


def save_probabilities(path: Path, probabilities: Probabilities) -> None:
    arrays = {"format_version": np.array(FORMAT_VERSION), "targets": np.array(len(probabilities))}
    for index, volume in enumerate(probabilities):
        if volume:
            arrays[f"values{index}"] = volume.array
            arrays[f"place{index}"] = np.column_stack([volume.grid.steps, volume.grid.origin])
    with atomic(path) as partial:
        np.savez_compressed(partial, **arrays)  # type: ignore[arg-type]


def load_probabilities(path: Path) -> Probabilities:
    loaded: list[Volume | None] = []
    try:
        with np.load(path) as arrays:
            check_version(int(arrays["format_version"]), FORMAT_VERSION, path)
            for index in range(int(arrays["targets"])):
                if f"values{index}" not in arrays:
                    loaded.append(None)
                    continue
                values, where = arrays[f"values{index}"], arrays[f"place{index}"]
                loaded.append(
                    Volume(values, Grid.from_steps(values.shape, where[:, :3], where[:, 3]))
                )
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is missing or damaged. Delete that fold's validation.json and train the fold "
            "again, which only validates it."
        ) from error
    return loaded
