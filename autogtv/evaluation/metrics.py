"""Every metric of one target in one case. NaN stands for undefined."""

from math import nan, prod

import numpy as np

from autogtv.evaluation.packing import Pair
from autogtv.evaluation.surfaces import added_path_length, surface_metrics
from autogtv.geometry import Array, Grid
from autogtv.preprocessing.components import find_components

Metrics = dict[str, float]

HIT_IOU = 0.3
DEFAULT_TOLERANCE_MM = 2.0
MM3_PER_CM3 = 1000


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else nan


def measure(masks: Pair, grid: Grid, tolerance_mm: float) -> Metrics:
    """The masks are in axial order."""
    masks = masks.packed()
    reference, predicted = masks.reference, masks.predicted
    shift = np.full(3, nan)
    if reference.any() and predicted.any():
        shift = _centroid(reference, masks.planes) - _centroid(predicted, masks.planes)
    return {
        **measure_overlap(reference, predicted, grid),
        **surface_metrics(masks, grid, tolerance_mm),
        "CentroidShift": float(np.linalg.norm(grid.steps @ shift)),
        "AddedPathLength": added_path_length(reference, predicted, grid),
        **lesion_metrics(*count_lesions(reference, predicted)),
    }


def measure_overlap(reference: Array, predicted: Array, grid: Grid) -> Metrics:
    """The masks may be any voxels of ``grid``, in any order, that hold them both."""
    n_ref, n_pred = int(np.count_nonzero(reference)), int(np.count_nonzero(predicted))
    hits = int(np.count_nonzero(reference & predicted))
    union = n_ref + n_pred - hits
    return {
        "Dice": ratio(2 * hits, n_ref + n_pred),
        "IoU": ratio(hits, union),
        "TP": hits,
        "FP": n_pred - hits,
        "FN": n_ref - hits,
        "TN": prod(grid.shape) - union,
        "n_pred": n_pred,
        "n_ref": n_ref,
        "VolumeRef": n_ref * grid.voxel_volume / MM3_PER_CM3,
        "VolumePred": n_pred * grid.voxel_volume / MM3_PER_CM3,
        "VolumeOverlap": hits * grid.voxel_volume / MM3_PER_CM3,
    }


def count_lesions(reference: Array, predicted: Array) -> tuple[int, int, int]:
    """True lesions, predicted ones, and hits. Each lesion is in one hit at most."""
    true_ids, true_sizes = find_components(reference)
    found_ids, found_sizes = find_components(predicted)
    both, base = reference & predicted, len(found_sizes) + 1
    codes = true_ids[both].astype(np.int64) * base + found_ids[both]
    pairs, shared = np.unique(codes, return_counts=True)
    trues, founds = np.divmod(pairs, base)
    iou = shared / (true_sizes[trues - 1] + found_sizes[founds - 1] - shared)
    hit_trues, hit_founds = set(), set()
    for pair in np.argsort(-iou, kind="stable"):
        if iou[pair] > HIT_IOU and trues[pair] not in hit_trues and founds[pair] not in hit_founds:
            hit_trues.add(trues[pair])
            hit_founds.add(founds[pair])
    return len(true_sizes), len(found_sizes), len(hit_trues)


def lesion_metrics(true: float, found: float, hits: float) -> Metrics:
    return {
        "LesionsRef": true,
        "LesionsPred": found,
        "LesionsHit": hits,
        "LesionPrecision": ratio(hits, found),
        "LesionRecall": ratio(hits, true),
        "LesionF1": ratio(2 * hits, true + found),
    }


def _centroid(mask: Array, planes: tuple[Array, ...]) -> Array:
    plane = mask.sum(axis=0, dtype=np.int32)
    lines = np.count_nonzero(mask, axis=(1, 2)), plane.sum(axis=1), plane.sum(axis=0)
    return np.array([np.average(p, weights=line) for p, line in zip(planes, lines, strict=True)])
