"""Label files as whole numbers, checked against what is declared."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from autogtv.errors import InputError
from autogtv.geometry import Grid, Volume
from autogtv.io.cases import read_single
from autogtv.io.datasets import some
from autogtv.targets import MAX_LABEL_VALUE, Target, label_dtype

WHOLE_NUMBER_TOLERANCE = 0.01
# In parts of the smallest voxel side. Headers are stored as 32-bit numbers, often rounded further.
LABEL_GRID_TOLERANCE = 0.1
MAX_UNDECLARED_VALUES = 255


def is_on_grid(label: Grid, image: Grid) -> bool:
    """In any order of their axes."""
    own, other = label.axial(), image.axial()
    most_mm = LABEL_GRID_TOLERANCE * min(own.spacing)
    return own.shape == other.shape and own.distance_to(other) <= most_mm


def read_labels(path: Path, targets: Sequence[Target] | None) -> Volume:
    """Without ``targets``, any label value is taken."""
    stored = read_single(path)
    if stored.array.dtype.kind not in "iuf":
        raise InputError(f"{path} holds {stored.array.dtype} voxels. Give plain numbers.")
    rows = stored.array.any(axis=2)
    part = stored.array[rows]
    values = np.unique(part[part != 0])
    whole = np.rint(values.astype(float))
    with np.errstate(invalid="ignore"):
        fractions = values[~(np.abs(values - whole) <= WHOLE_NUMBER_TOLERANCE)]
    if fractions.size:
        raise InputError(
            f"the label holds values that are not whole numbers: "
            f"{some(f'{value:.3g}' for value in fractions)} ({path}). If it is a probability map, "
            "threshold it; if it was resampled, use nearest-neighbour."
        )
    found = {int(value) for value in whole} | {0}
    if targets is None:
        if min(found) < 0 or max(found) > MAX_LABEL_VALUE or len(found) > MAX_UNDECLARED_VALUES:
            raise InputError(
                f"{path} holds {len(found)} values from {min(found)} to {max(found)}, so it seems "
                "to be an image and not a label."
            )
    elif undeclared := sorted(found.difference([0], *(target.values for target in targets))):
        raise InputError(
            f"the label holds {some(undeclared)}, which dataset.json does not declare ({path}). "
            "Add it to labels, or remove it from the file."
        )
    kind = label_dtype(targets) if targets else np.min_scalar_type(max(found))
    if stored.array.dtype == kind:
        return stored
    labels = np.zeros(stored.grid.shape, kind)
    labels[rows] = np.rint(part) if part.dtype.kind == "f" else part
    return Volume(labels, stored.grid)
