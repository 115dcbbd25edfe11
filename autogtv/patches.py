"""Cutting a patch out of a prepared image."""

from collections.abc import Sequence

import numpy as np
from acvl_utils.cropping_and_padding.bounding_boxes import crop_and_pad_nd

from autogtv.geometry import Array, Box
from autogtv.plan import Channel


def cut_patch(image: Array, box: Box, channels: Sequence[Channel]) -> Array:
    """``image`` is (channel, z, y, x). Where ``box`` reaches outside, each has its background."""
    bounds = [list(pair) for pair in zip(box.start, box.stop, strict=True)]
    pairs = zip(image, channels, strict=True)
    return np.stack([crop_and_pad_nd(values, bounds, c.background) for values, c in pairs])
