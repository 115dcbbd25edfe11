"""Writing a DICOM Segmentation, with highdicom."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import highdicom
import numpy as np
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from autogtv import __version__
from autogtv.dicom.files import read_file
from autogtv.dicom.outlines import MAKER
from autogtv.dicom.segmentation import Segmentation
from autogtv.dicom.series import Series
from autogtv.dicom.structure_set_writer import SERIES_NUMBER, check_read_back
from autogtv.dicom.writing import identity_of, kind_of
from autogtv.errors import InputError
from autogtv.geometry import Array
from autogtv.targets import Target

ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_ALTERED = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
_CODES = {
    "GTV": (_ALTERED, Code("228791009", "SCT", "Gross Tumor Volume")),
    "CTV": (_ALTERED, Code("228792002", "SCT", "Clinical Target Volume")),
    "PTV": (_ALTERED, Code("228793007", "SCT", "Planning Target Volume")),
    "ORGAN": (_ANATOMY, Code("113343008", "SCT", "Organ")),
}


def write_segmentation(
    path: Path, series: Series, labels: Array, targets: Sequence[Target]
) -> None:
    """``labels`` are on the slices of ``series``. The file is read back and compared with them."""
    # highdicom holds a plane for every segment and slice that it is given, so it gets few.
    filled = np.flatnonzero(labels.any(axis=(1, 2))).tolist() or [0]
    frames, planes = [series.frames[n] for n in filled], labels[filled]
    if frames[0].index is not None:
        if len(series.paths) > 1 or len(series.frames) != series.header.NumberOfFrames:
            raise InputError(f"a SEG cannot be written for {series}: it is not one whole image.")
        frames, planes = (
            frames[:1],
            labels[np.argsort([frame.index or 0 for frame in series.frames])],
        )
    sources = [deepcopy(frame.header) for frame in frames]
    identity = identity_of(
        series.header, targets, unicode=True
    )  # highdicom lacks some character sets.
    for source in sources:
        source.update(identity)
        if not source.get("SliceThickness"):
            source.SliceThickness = round(series.stack.grid.spacing[0], 3)
    algorithm = highdicom.AlgorithmIdentificationSequence(
        MAKER, ARTIFICIAL_INTELLIGENCE, __version__
    )
    segments = [
        highdicom.seg.SegmentDescription(
            number, target.name, *_CODES[kind_of(target)], "AUTOMATIC", algorithm
        )
        for number, target in enumerate(targets, 1)
    ]
    try:
        dataset = highdicom.seg.Segmentation(
            source_images=sources,
            pixel_array=np.stack([target.mask(planes) for target in targets], axis=-1),
            segmentation_type="BINARY",
            segment_descriptions=segments,
            series_instance_uid=generate_uid(None),
            series_number=SERIES_NUMBER + 1,
            sop_instance_uid=generate_uid(None),
            instance_number=1,
            manufacturer=MAKER,
            manufacturer_model_name=MAKER,
            software_versions=__version__,
            device_serial_number="0",
            series_description=f"{MAKER}: automatic, not reviewed",
            omit_empty_frames=bool(planes.any()),
        )
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"a SEG cannot be written for {series}: {error}") from error
    dataset.save_as(path)
    check_read_back(Segmentation(path, read_file(path)), series, labels, targets)
