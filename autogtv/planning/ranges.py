"""The span of the training cases, against which a new scan and its contour are flagged."""

import numpy as np

from autogtv.fingerprint import Fingerprint, frequency_of
from autogtv.geometry import floats
from autogtv.plan import Ranges


def training_ranges(fingerprint: Fingerprint) -> Ranges:
    cases = fingerprint.cases
    volumes, frequency, spacing, typical = {}, {}, {}, {}
    for number, target in enumerate(fingerprint.targets):
        sizes = [round(facts.volume_mm3, 1) for case in cases if (facts := case.targets[number])]
        frequency[target.name] = round(frequency_of(target.name, number, cases), 3)
        if sizes:
            volumes[target.name] = min(sizes), max(sizes)
    for number, channel in enumerate(fingerprint.channels):
        images = [case.images[number] for case in cases]
        spacings = np.round([image.spacing for image in images], 3)
        # A PET that was resampled onto the CT says nothing of the voxels that it was scanned with.
        on_ct = channel.modality == "PET" and all(
            case.grid_channel != number and image.spacing == case.images[case.grid_channel].spacing
            for case, image in zip(cases, images, strict=True)
        )
        if not on_ct:
            spacing[number] = floats(spacings.min(axis=0)), floats(spacings.max(axis=0))
        if channel.units in ("HU", "SUV"):
            values = [image.typical_value for image in images if image.units]
            typical[number] = min(values), max(values)
    return Ranges(volume_mm3=volumes, frequency=frequency, spacing=spacing, typical_value=typical)
