"""Two registered scans in one picture: grey where they agree, coloured where they do not."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from autogtv.geometry import Array, Volume
from autogtv.plan import AIR_HU, Modality
from autogtv.preprocessing.motion import Motion
from autogtv.preprocessing.resampling import resample
from autogtv.report.overlay import AXIAL, CORONAL, SAGITTAL, with_legend

VIEW_MM = 380.0
CT_WINDOW = (-400.0, 800.0)


def draw_fusion(
    pair: Sequence[tuple[Modality, Volume]], motion: Motion, centre: Array, caption: str
) -> Image.Image:
    """``pair`` is the fixed image and the moving one. The planes cross at ``centre``."""
    (fixed_kind, fixed), (moving_kind, moving) = pair
    view, planes = min(VIEW_MM, max(fixed.grid.extent)), []
    for plane in (AXIAL, CORONAL, SAGITTAL):
        grid = plane.grid(centre, centre, view)
        first = _grey(resample(fixed, grid, AIR_HU)[0], fixed_kind)
        second = _grey(motion.resample(moving, grid, AIR_HU)[0], moving_kind)
        planes.append(np.stack([first, second, first], axis=-1))
    legend = [
        (f"contoured {fixed_kind}", "magenta"),
        (f"moved {moving_kind}", "lime"),
        (caption, "white"),
    ]
    return with_legend(Image.fromarray(np.concatenate(planes, axis=1)), legend)


def _grey(values: Array, modality: Modality) -> Array:
    low, high = CT_WINDOW if modality == "CT" else (0.0, max(np.percentile(values, 99.5), 1e-6))
    return np.asarray(255 * np.clip((values - low) / (high - low), 0, 1)).astype(np.uint8)
