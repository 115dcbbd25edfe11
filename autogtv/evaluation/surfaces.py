"""Distances between the surfaces of two masks, in millimetres."""

from math import nan

import numpy as np

from autogtv.evaluation.packing import Pair
from autogtv.geometry import Array, Grid

# So that a distance of exactly the tolerance is within it, whatever the header's rounding.
ROUNDING_MM = 1e-4


def surface(mask: Array, grid: Grid) -> Array:
    """The voxels with a face on the outside. Beyond the array is outside.

    An image of one slice is taken as flat: its surface is the outline.
    """
    inner = mask.copy()
    for axis in np.flatnonzero(np.array(grid.shape) > 1):
        along, kept = np.moveaxis(mask, axis, 0), np.moveaxis(inner, axis, 0)
        kept[1:] &= along[:-1]
        kept[:-1] &= along[1:]
        kept[[0, -1]] = False
    return np.asarray(mask ^ inner if max(grid.shape) > 1 else mask)


def surface_metrics(masks: Pair, grid: Grid, tolerance_mm: float) -> dict[str, float]:
    reference, predicted = masks.reference, masks.predicted
    if not (reference.any() and predicted.any()):
        agreement = 0.0 if reference.any() or predicted.any() else nan
        return {"HD": nan, "HD95": nan, "MSD": nan, "SurfaceDice": agreement}
    first, second = surface(reference, grid), surface(predicted, grid)
    directed = _distances(first, second, masks, grid), _distances(second, first, masks, grid)
    return {
        "HD": float(max(distances.max() for distances in directed)),
        "HD95": float(max(np.percentile(distances, 95) for distances in directed)),
        "MSD": float(np.mean([distances.mean() for distances in directed])),
        "SurfaceDice": float(np.mean(np.concatenate(directed) <= tolerance_mm + ROUNDING_MM)),
    }


def added_path_length(reference: Array, predicted: Array, grid: Grid) -> float:
    """The length of the reference's outline, slice by slice, that is not the prediction's too."""
    length = 0.0
    for axis, along in ((1, 2), (2, 1)):
        wanted, drawn = (
            np.diff(mask.view(np.int8), axis=axis, prepend=np.int8(0), append=np.int8(0))
            for mask in (reference, predicted)
        )
        length += np.count_nonzero((wanted != 0) & (wanted != drawn)) * grid.spacing[along]
    return float(length)


def _distances(sources: Array, targets: Array, masks: Pair, grid: Grid) -> Array:
    from scipy.spatial import KDTree  # Slow to import, and overlap needs none of it.

    ends, starts = (grid.to_patient(masks.indices(m)) for m in (targets, sources & ~targets))
    found, _ = KDTree(ends, balanced_tree=False, compact_nodes=False, leafsize=32).query(starts)
    return np.append(found, np.zeros(np.count_nonzero(sources) - len(found)))
