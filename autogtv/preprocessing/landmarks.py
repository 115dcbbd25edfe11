"""Heights in the body that can be found in any CT that shows them, however long it is."""

import numpy as np

from autogtv.geometry import Array, Floats
from autogtv.plan import Landmark
from autogtv.preprocessing.couch import filled_in_plane

SKULL_ABOVE_HU = 200.0
MIN_BRAIN_AREA_MM2 = 5_000.0
VAULT_MM = 25.0
BRAIN_HEIGHT_MM = 20.0
BRAIN_HU = (-20.0, 90.0)
MIN_BRAIN_SHARE = 0.8
# Sinuses and pharynx hold less air than the first, and the gut seldom holds the second.
LUNG_AREA_MM2 = (5_000.0, 10_000.0)
LUNG_GROWTH_MM = 60.0
ABOVE_LUNGS_MM = 30.0


def find_landmarks(hu: Array, tissue: Array, core: Array, spacing: Floats) -> dict[Landmark, float]:
    """In millimetres above the first slice. The arrays are in axial order."""
    solid = filled_in_plane(core)
    found: dict[Landmark, float | None] = {
        "head": _top_of_head(hu, spacing),
        "lungs": _top_of_lungs(solid, tissue, spacing),
    }
    return {name: height for name, height in found.items() if height is not None}


def _top_of_head(hu: Array, spacing: Floats) -> float | None:
    """By where the brain tapers: a shoulder is a dome too, and raised arms reach above the head."""
    bone = hu > SKULL_ABOVE_HU
    enclosed = filled_in_plane(bone) & ~bone
    brain = enclosed & (hu > BRAIN_HU[0]) & (hu < BRAIN_HU[1])
    counts, totals = (mask.sum(axis=(1, 2)) for mask in (brain, enclosed))
    large = counts * spacing[1] * spacing[2] >= MIN_BRAIN_AREA_MM2
    slices = np.flatnonzero(large & (counts >= MIN_BRAIN_SHARE * totals))
    if len(slices) * spacing[0] < BRAIN_HEIGHT_MM:
        return None
    above = counts[slices[-1] + 1 :][:1].sum() * spacing[1] * spacing[2]
    return float(slices[-1] * spacing[0] + VAULT_MM) if above >= MIN_BRAIN_AREA_MM2 / 4 else None


def _top_of_lungs(solid: Array, tissue: Array, spacing: Floats) -> float | None:
    areas = (solid & ~tissue).sum(axis=(1, 2)) * spacing[1] * spacing[2]
    airy = np.flatnonzero(areas >= LUNG_AREA_MM2[0])
    if not airy.size:
        return None
    top = int(airy[-1])
    grows = areas[max(0, top - round(LUNG_GROWTH_MM / spacing[0])) : top + 1].max()
    above = solid[top + 1 :].any(axis=(1, 2)).sum() * spacing[0]
    return top * spacing[0] if grows >= LUNG_AREA_MM2[1] and above >= ABOVE_LUNGS_MM else None
