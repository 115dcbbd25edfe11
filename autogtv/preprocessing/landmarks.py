"""Heights in the body that can be found in any CT that shows them, however long it is."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from autogtv.geometry import Array, Floats
from autogtv.plan import Landmark
from autogtv.preprocessing.couch import filled_in_plane

# Radii of the largest disc that fits into a slice. No arm is as thick as a head.
HEAD_RADIUS_MM = (55.0, 105.0)
DOME_RADIUS_MM = (28.0, 45.0)
HEAD_DEPTH_MM = 80.0
RAISED_ARMS_MM = 500.0
# Sinuses and pharynx hold less air than the first, and the gut seldom holds the second.
LUNG_AREA_MM2 = (5_000.0, 10_000.0)
LUNG_GROWTH_MM = 60.0
ABOVE_LUNGS_MM = 30.0


def find_landmarks(tissue: Array, core: Array, spacing: Floats) -> dict[Landmark, float]:
    """In millimetres above the first slice. Both masks are in axial order."""
    solid = filled_in_plane(core)
    found: dict[Landmark, int | None] = {
        "head": _top_of_head(solid, spacing),
        "lungs": _top_of_lungs(solid, tissue, spacing),
    }
    return {name: number * spacing[0] for name, number in found.items() if number is not None}


def _top_of_head(solid: Array, spacing: Floats) -> int | None:
    """Only a dome counts: a scan may end anywhere, and raised arms reach above the head."""

    def depths(number: int) -> Array:
        return np.asarray(distance_transform_edt(np.pad(solid[number], 1), spacing[1:])[1:-1, 1:-1])

    from_top = range(len(solid) - 1, -1, -1)[: round(RAISED_ARMS_MM / spacing[0])]
    wide = next((number for number in from_top if depths(number).max() >= HEAD_RADIUS_MM[0]), None)
    if wide is None:
        return None
    y, x = np.unravel_index(depths(wide).argmax(), solid.shape[1:])
    top = wide + int(np.append(solid[wide:, y, x], False).argmin()) - 1
    rim, middle = (depths(number)[y, x] for number in (top, (top + wide) // 2))
    below = depths(max(0, wide - round(HEAD_DEPTH_MM / spacing[0]))).max()
    is_dome = rim < DOME_RADIUS_MM[1] and middle > DOME_RADIUS_MM[0]
    return top if is_dome and below <= HEAD_RADIUS_MM[1] else None


def _top_of_lungs(solid: Array, tissue: Array, spacing: Floats) -> int | None:
    areas = (solid & ~tissue).sum(axis=(1, 2)) * spacing[1] * spacing[2]
    airy = np.flatnonzero(areas >= LUNG_AREA_MM2[0])
    if not airy.size:
        return None
    top = int(airy[-1])
    grows = areas[max(0, top - round(LUNG_GROWTH_MM / spacing[0])) : top + 1].max()
    above = solid[top + 1 :].any(axis=(1, 2)).sum() * spacing[0]
    return top if grows >= LUNG_AREA_MM2[1] and above >= ABOVE_LUNGS_MM else None
