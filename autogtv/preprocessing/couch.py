"""Telling the patient from the couch, on a CT in axial order with voxels of some millimetres."""

import numpy as np
from scipy import ndimage

from autogtv.geometry import Array, Floats

# Couch tops, head rests and masks are shells that are thinner than this.
THINNEST_BODY_MM = 9.0
MIN_SLAB_WIDTH_MM = 300.0
MAX_SLAB_THICKNESS_MM = 60.0
SLAB_SHARE_OF_SLICES = 0.9
STEP_TO_BODY = 0.75
MIN_PART_SHARE = 0.02


def body_core(tissue: Array, spacing: Floats) -> Array:
    """The thick parts of the body. Ears, nose and fingers go with the couch."""
    size = (1, *(2 * int(np.ceil((THINNEST_BODY_MM / side - 1) / 2)) + 1 for side in spacing[1:]))
    core: Array = ndimage.maximum_filter(ndimage.minimum_filter(tissue, size), size)
    for view in (core, core[:, ::-1]):
        view[:, : _slab_rows(view, spacing)] = False
    # What is left of rails and clamps.
    numbered, _ = ndimage.label(core)
    sizes = np.bincount(numbered.ravel())
    sizes[0] = 0
    return np.asarray(((sizes > 0) & (sizes >= MIN_PART_SHARE * sizes.max()))[numbered])


def filled_in_plane(mask: Array) -> Array:
    """With the lungs, the airways and the gut."""
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    numbered, count = ndimage.label(
        np.pad(~mask, ((0, 0), (1, 1), (1, 1)), constant_values=True), in_plane
    )
    inside = np.ones(count + 1, bool)
    inside[numbered[:, 0, 0]] = False
    return np.asarray(inside[numbered[:, 1:-1, 1:-1]])


def _slab_rows(core: Array, spacing: Floats) -> int:
    """How many of the first rows go with a solid couch: wide, flat, and the same in every slice."""
    widths = (core.mean(axis=0) >= SLAB_SHARE_OF_SLICES).sum(axis=1) * spacing[2]
    wide = np.flatnonzero(widths >= MIN_SLAB_WIDTH_MM)
    if not wide.size or wide[0] > core.any(axis=(0, 2)).argmax() + 1:
        return 0
    beyond = np.flatnonzero(widths[wide[0] :] < STEP_TO_BODY * widths[wide[0]])
    thin = beyond.size and beyond[0] * spacing[1] <= MAX_SLAB_THICKNESS_MM
    return int(wide[0] + beyond[0]) if thin else 0
