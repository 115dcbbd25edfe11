"""Telling from its name what a channel is, and from its values what it is measured in."""

import re

import numpy as np

from autogtv.geometry import Array
from autogtv.plan import Modality, Units

SAMPLE_SIZE = 200_000
# No tissue keeps an SUV of 200 over a hundredth of a scan; in Bq/ml, resting muscle is above it.
MAX_COMMON_SUV = 200.0
MIN_SUV = -5.0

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
        array = array[np.unravel_index(places, array.shape)]
    return np.sort(array.astype(np.float32), axis=None)


def find_units(sample: Array, modality: Modality) -> Units:
    """``sample`` comes from ``value_sample``, of a scan that is not constant."""

    def share(low: float, high: float) -> float:
        return float(np.searchsorted(sample, high) - np.searchsorted(sample, low)) / len(sample)

    # Air is a peak: more of the scan lies there than in the whole range up to fat.
    has_air = share(-1100, -900) > max(0.005, share(-900, -300)) and share(-200, 200) > 0.005
    if modality == "CT":
        if share(850, 1200) > max(0.005, 2 * share(300, 850)) and share(-950, -300) < 1e-3:
            return "HU+1024"
        # A crop may hold no air, but then it holds fat, or values that fit no 8-bit picture.
        spans_tissue = sample[0] < -20 or sample[-1] > 255
        return "HU" if has_air or (spans_tissue and share(-200, 300) > 0.2) else "arbitrary"
    if has_air:
        return "HU"
    if modality == "PET":
        uptake = sample[sample > 0]
        in_range = uptake.size == 0 or np.quantile(uptake, 0.99) < MAX_COMMON_SUV
        return "SUV" if in_range and share(-np.inf, MIN_SUV) < 0.01 else "arbitrary"
    return "arbitrary"


def describe_units(units: Units, modality: Modality) -> str:
    return "Bq/ml or counts" if (units, modality) == ("arbitrary", "PET") else _ADVICE[units]
