"""Label files as whole numbers, checked against what is declared."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from autogtv.errors import InputError
from autogtv.geometry import Box, Volume
from autogtv.io.cases import read_single
from autogtv.io.datasets import some
from autogtv.targets import Target, label_dtype

WHOLE_NUMBER_TOLERANCE = 0.01


def read_labels(path: Path, targets: Sequence[Target]) -> Volume:
    stored = read_single(path)
    labels = np.zeros(stored.grid.shape, label_dtype(targets))
    box = Box.around(stored.array != 0)
    if box is None:
        return Volume(labels, stored.grid)
    part = stored.array[box.slices]
    values = np.unique(part[part != 0])
    whole = np.rint(values.astype(float))
    if not (np.abs(values - whole) <= WHOLE_NUMBER_TOLERANCE).all():
        shown = some(
            f"{v:.3g}" for v in values[~(np.abs(values - whole) <= WHOLE_NUMBER_TOLERANCE)]
        )
        raise InputError(
            f"the label holds values that are not whole numbers: {shown} ({path}). If it is a "
            "probability map, threshold it; if it was resampled, use nearest-neighbour."
        )
    declared = {0}.union(*(target.values for target in targets))
    if undeclared := sorted({int(value) for value in whole} - declared):
        raise InputError(
            f"the label holds {some(undeclared)}, which dataset.json does not declare ({path}). "
            "Add it to labels, or remove it from the file."
        )
    labels[box.slices] = np.rint(part) if part.dtype.kind == "f" else part
    return Volume(labels, stored.grid)
