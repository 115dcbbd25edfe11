"""Telling from its name what a channel is, and from its values what it is measured in."""

import re

import numpy as np

from autogtv.geometry import Array
from autogtv.plan import Modality, Units
from autogtv.preprocessing.body import TISSUE_ABOVE_HU

SAMPLE_SIZE = 200_000
# No tissue keeps an SUV of 200 over a hundredth of a scan; in Bq/ml, resting muscle is above it.
MAX_COMMON_SUV = 200.0
MIN_SUV = -5.0
TISSUE_ABOVE_SUV = 0.1

_NAMES: dict[Modality, str] = {
    "CT": r"(cb|ce|nc|p|kv|plan|planning)?ct(res|a)?\d*|hu",
    "PET": r"(fdg|psma)?(pet|pt)\d*|suv(bw)?|fdg|psma",
    "MR": r"mri?\d*|t[12](w|c|ce|gd|n|f|fs)?|flair|dwi|adc|stir|dce",
}
_ADVICE: dict[Units, str] = {
    "HU": "Hounsfield units",
    "HU+1024": "Hounsfield units stored with an offset of 1024",
    "SUV": "SUV",
    "arbitrary": "neither Hounsfield units nor SUV",
}


def modality_from_name(name: str) -> Modality:
    """In ``PET_on_CT`` the first word counts."""
    for word in re.findall(r"[a-z0-9]+", name.lower()):
        for modality, pattern in _NAMES.items():
            if re.fullmatch(pattern, word):
                return modality
    return "other"


def value_sample(array: Array) -> Array:
    """Voxels from all over the scan, sorted. The same scan gives the same sample."""
    if array.size > SAMPLE_SIZE:
        places = np.sort(np.random.default_rng(0).integers(array.size, size=SAMPLE_SIZE))
        array = np.append(array[np.unravel_index(places, array.shape)], array.max())
    return np.sort(array.astype(np.float32), axis=None)


def find_units(sample: Array, modality: Modality) -> Units:
    """``sample`` comes from ``value_sample``, of a scan that is not constant."""

    def share(low: float, high: float) -> float:
        return float(np.searchsorted(sample, high) - np.searchsorted(sample, low)) / len(sample)

    # Air is a peak: more of the scan lies there than in the whole range up to fat.
    has_air = share(-1100, -900) > max(0.005, share(-900, -300)) and share(-200, 200) > 0.005
    if modality == "CT":
        # With the offset, soft tissue is a peak near 1024, where bone gives only a slope.
        at_offset, fat = share(850, 1200), share(-200, -20)
        if at_offset > max(0.005, (5 if has_air else 2) * share(300, 850)):
            return "HU+1024"
        # A crop may hold no air, but then some fat. MR and PET have no such negative values.
        return "HU" if has_air or fat > max(0.002, at_offset / 5) else "arbitrary"
    if has_air:
        return "HU"
    if modality == "PET":
        uptake = sample[sample > 0]
        in_range = uptake.size == 0 or np.quantile(uptake, 0.99) < MAX_COMMON_SUV
        # Some reconstructions give negative noise, but never in most of a scan, as a z-score does.
        # A maximum of exactly 1 comes from scaling.
        negative = share(-np.inf, MIN_SUV) > 0.01 or share(-np.inf, -0.05) > 0.4
        return "SUV" if in_range and not negative and sample[-1] != 1 else "arbitrary"
    return "arbitrary"


def typical_value(sample: Array, units: Units) -> float:
    """The median of tissue, which does not depend on how much air the scan holds."""
    tissue = sample[sample > (TISSUE_ABOVE_HU if units == "HU" else TISSUE_ABOVE_SUV)]
    return round(float(np.median(tissue)), 3) if tissue.size else 0.0


def describe_units(units: Units, modality: Modality) -> str:
    return (
        "Bq/ml, counts or scaled values"
        if (units, modality) == ("arbitrary", "PET")
        else _ADVICE[units]
    )
