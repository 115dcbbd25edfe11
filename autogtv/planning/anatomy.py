"""The few lengths of a data set that decide spacing and patch."""

from dataclasses import dataclass

import numpy as np

from autogtv.fingerprint import Fingerprint
from autogtv.geometry import Array
from autogtv.planning.region import Region, plan_region

# Where percentiles are taken and not extremes, it is so that one odd case does not set the plan.
SMALL_TARGET_PERCENTILE = 10
LARGE_TARGET_PERCENTILE = 75
THICK_SLICE_RATIO = 3.0
CT_MARGIN_MM = 3.0


@dataclass(frozen=True)
class Anatomy:
    """Lengths are in millimetres, in order z, y, x."""

    spacing: Array
    body: Array
    largest_body: Array
    body_margin: float
    region: Region
    target_extent: Array
    small_target_width: float
    largest_scan_voxels: int


def measure_anatomy(fingerprint: Fingerprint, outline_channel: int) -> Anatomy:
    """``outline_channel`` is the one that the body is found in."""
    cases = fingerprint.cases
    outlines = [case.images[outline_channel] for case in cases]
    # Targets such as a PTV reach out of the body, and a new patient's may reach further.
    margin = 1.5 * max(image.label_beyond_body_mm for image in outlines)
    margin += CT_MARGIN_MM * (fingerprint.channels[outline_channel].units == "HU")
    bodies = np.array([image.body_mm for image in outlines]) + 2 * margin
    region, largest = plan_region(outlines), bodies.max(axis=0)
    for body, image in zip(bodies, outlines, strict=True):
        lengths = [
            high - low for name, (low, high) in region.items() if name in image.label_heights
        ]
        body[0] = min(body[0], max(lengths, default=np.inf))
    by_target = [
        found
        for number in range(len(fingerprint.targets))
        if (found := [facts for case in cases if (facts := case.targets[number])])
    ]
    extents = [
        np.percentile([facts.extent_mm for facts in found], LARGE_TARGET_PERCENTILE, axis=0)
        for found in by_target
    ]
    small_volume = min(
        np.percentile([facts.largest_component_mm3 for facts in found], SMALL_TARGET_PERCENTILE)
        for found in by_target
    )
    return Anatomy(
        spacing=_finest_useful_spacing(fingerprint),
        body=np.median(bodies, axis=0),
        largest_body=largest,
        region=region,
        body_margin=round(margin, 1),
        target_extent=np.max(extents, axis=0),
        small_target_width=float(np.cbrt(6 * small_volume / np.pi)),
        largest_scan_voxels=max(sum(int(np.prod(i.shape)) for i in c.images) for c in cases),
    )


def _finest_useful_spacing(fingerprint: Fingerprint) -> Array:
    """The median. Across very thick slices it is that of the finer scans, to keep their detail."""
    spacing = np.array(fingerprint.median_spacing)
    thick = int(spacing.argmax())
    if spacing[thick] > THICK_SLICE_RATIO * np.delete(spacing, thick).max():
        thicknesses = [case.images[case.grid_channel].spacing[thick] for case in fingerprint.cases]
        spacing[thick] = max(np.percentile(thicknesses, 10), np.delete(spacing, thick).max())
    return spacing
