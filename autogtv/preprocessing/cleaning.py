"""Removing specks from a label map."""

from collections.abc import Mapping, Sequence

import numpy as np

from autogtv.geometry import Box, Volume
from autogtv.preprocessing.components import find_components
from autogtv.targets import Target, after_removing


def remove_specks(
    labels: Volume, targets: Sequence[Target], least_mm3: Mapping[str, float]
) -> dict[str, int]:
    """Changes ``labels`` in place, and returns how many components of each target went.

    A target's largest component always stays, and so does one that holds an inner target. A speck
    of an inner target falls back to the outer one, so nested targets stay nested.
    """
    box = Box.around(labels.array) if least_mm3 else None
    if box is None:
        return {}
    part, removed = labels.array[box.slices], {}
    for target in reversed(targets):
        mask = target.mask(part)
        if target.name not in least_mm3 or not mask.any():
            continue
        numbered, sizes = find_components(mask)
        speck = np.append(False, sizes * labels.grid.voxel_volume < least_mm3[target.name])
        speck[1 + sizes.argmax()] = False
        without = after_removing(target, targets)[part]
        speck[numbered[mask & (without == part)]] = False
        if speck.any():
            np.copyto(part, without, where=speck[numbered])
            removed[target.name] = int(speck.sum())
    return removed
