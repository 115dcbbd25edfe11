"""Writing an RT Structure Set."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import cycle
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage, generate_uid

from autogtv import __version__
from autogtv.dicom.files import read_file, text
from autogtv.dicom.frames import Frame
from autogtv.dicom.outlines import MAKER, Outlines
from autogtv.dicom.series import Series
from autogtv.dicom.structure_set import CONTOUR_DATA, StructureSet
from autogtv.dicom.tracing import trace_loops
from autogtv.dicom.writing import identity_of, item, kind_of, save
from autogtv.errors import AutogtvError, InputError
from autogtv.geometry import Array
from autogtv.targets import COLOURS, Target

STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
SERIES_NUMBER = 9001
MAX_NOTES = 1024


def write_structure_set(
    path: Path,
    series: Series,
    labels: Array,
    targets: Sequence[Target],
    notes: str = "",
    maker: str = MAKER,
) -> None:
    """``labels`` are on the slices of ``series``. The file is read back and compared with them."""
    frame_of_reference = text(series.header, "FrameOfReferenceUID")
    if not frame_of_reference:
        raise InputError(f"{series} has no frame of reference for a structure set to lie in.")
    dataset, now = identity_of(series.header, targets), datetime.now()
    numbered = list(enumerate(targets, 1))
    content = item(
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(None),
        InstanceNumber=1,
        Modality="RTSTRUCT",
        SeriesInstanceUID=generate_uid(None),
        SeriesNumber=SERIES_NUMBER,
        SeriesDescription=f"{maker}: automatic, not reviewed",
        OperatorsName="",
        Manufacturer=maker,
        SoftwareVersions=__version__,
        StructureSetLabel=maker[:16],
        StructureSetDescription=notes.encode("ascii", "replace").decode()[:MAX_NOTES],
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[_references(series)],
        StructureSetROISequence=[
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame_of_reference,
                ROIName=target.name,
                ROIGenerationAlgorithm="AUTOMATIC",
                ROIGenerationDescription=f"{maker} {__version__}",
            )
            for number, target in numbered
        ],
        ROIContourSequence=[
            _roi(number, colour, list(_contours(series, labels, target)))
            for (number, target), colour in zip(numbered, cycle(COLOURS))
        ],
        RTROIObservationsSequence=[
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=kind_of(target),
                ROIInterpreter="",
            )
            for number, target in numbered
        ],
    )
    dataset.update(content)
    save(dataset, path)
    check_read_back(StructureSet(path, read_file(path)), series, labels, targets)


def check_read_back(
    written: Outlines, series: Series, labels: Array, targets: Sequence[Target]
) -> None:
    for number, target in enumerate(targets, 1):
        mask = np.zeros(labels.shape, bool)
        for roi in written.rois:
            if (roi.number, roi.name) == (number, target.name.strip()):
                written.fill(mask, roi, series.stack)
        pairs = zip(mask, labels, strict=True)
        if wrong := sum(np.count_nonzero(found != target.mask(plane)) for found, plane in pairs):
            raise AutogtvError(
                f"{target.name} read back with {wrong} voxel(s) changed, so the file is not given "
                "out. Please report this."
            )


def _references(series: Series) -> Dataset:
    files = {frame.path: Frame(frame.path, frame.header) for frame in series.frames}
    images = item(
        SeriesInstanceUID=series.series_uid, ContourImageSequence=[*map(_image, files.values())]
    )
    study = item(
        ReferencedSOPClassUID=STUDY_CLASS,
        ReferencedSOPInstanceUID=series.header.get("StudyInstanceUID"),
        RTReferencedSeriesSequence=[images],
    )
    return item(FrameOfReferenceUID=series.frame_of_reference, RTReferencedStudySequence=[study])


def _image(frame: Frame) -> Dataset:
    reference = item(
        ReferencedSOPClassUID=frame.header.get("SOPClassUID"),
        ReferencedSOPInstanceUID=frame.header.get("SOPInstanceUID"),
    )
    if frame.index is not None:
        reference.ReferencedFrameNumber = frame.index + 1
    return reference


def _roi(number: int, colour: str, contours: list[Dataset]) -> Dataset:
    roi = item(ReferencedROINumber=number, ROIDisplayColor=list(bytes.fromhex(colour[1:])))
    if contours:
        roi.ContourSequence = contours
    return roi


def _contours(series: Series, labels: Array, target: Target) -> Iterator[Dataset]:
    stack = series.stack
    for number in np.flatnonzero(labels.any(axis=(1, 2))):
        for loop in trace_loops(target.mask(labels[number])):
            points = stack.corners[number] + loop @ stack.steps[:, 1:].T
            contour = item(
                ContourImageSequence=[_image(series.frames[number])],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
            )
            digits = "\\".join(f"{value:z.3f}" for value in points.ravel().tolist())
            # As bytes, which implicit VR writes as they are, and far faster than as numbers.
            contour.add_new(CONTOUR_DATA, "OB", (digits + " " * (len(digits) % 2)).encode())
            yield contour
