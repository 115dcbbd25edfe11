"""Separate lesions in a mask."""

import numpy as np

from autogtv.geometry import Array


def find_components(mask: Array) -> tuple[Array, Array]:
    """Components numbered from 1, and their voxel counts. Voxels that share a corner are joined."""
    # It loads scikit-image, which is slow.
    from acvl_utils.morphology.morphology_helper import cc3d_label_with_component_sizes

    numbered, sizes = cc3d_label_with_component_sizes(np.ascontiguousarray(mask), connectivity=26)
    return numbered, np.array(list(sizes.values()), dtype=np.int64)
