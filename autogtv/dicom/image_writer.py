"""Writing a generated CT or PET as a scanner would, for the demo and the benchmarks."""

from math import exp, log
from pathlib import Path
from typing import Literal

import numpy as np
from pydicom import Dataset
from pydicom.uid import CTImageStorage, PositronEmissionTomographyImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from autogtv.dicom.writing import ALWAYS_COPIED, item, save
from autogtv.geometry import Array, Volume

DAY, INJECTED, SCANNED, SECONDS_BETWEEN = "20000101", "090000", "100000", 3600
WEIGHT_KG, DOSE_BQ, HALF_LIFE_SECONDS = 70, 300_000_000, 6586.2
BQML_PER_SUV = DOSE_BQ * exp(-log(2) * SECONDS_BETWEEN / HALF_LIFE_SECONDS) / (1000 * WEIGHT_KG)
CT_INTERCEPT = -1024


def write_series(folder: Path, volume: Volume, modality: Literal["CT", "PT"], patient: str) -> None:
    """``volume`` is in HU or SUV. The same ``patient`` gets the same UIDs."""

    def uid(*names: object) -> str:
        return generate_uid(entropy_srcs=["phantom", patient, *map(str, names)])

    grid = volume.grid
    dataset = item(**dict.fromkeys((*ALWAYS_COPIED, "SeriesNumber", "AcquisitionNumber"), ""))
    shared = item(
        PatientName="Phantom^",
        PatientID=patient,
        PatientWeight=WEIGHT_KG,
        PatientIdentityRemoved="YES",
        DeidentificationMethod="generated",
        StudyInstanceUID=uid("study"),
        StudyDate=DAY,
        FrameOfReferenceUID=uid("frame"),
        Modality=modality,
        Manufacturer="phantom",
        BodyPartExamined="NECK",
        SeriesInstanceUID=uid(modality),
        SeriesDate=DAY,
        SeriesTime=SCANNED,
        AcquisitionDate=DAY,
        AcquisitionTime=SCANNED,
        ImageOrientationPatient=_decimals(grid.axes.T[:0:-1].ravel()),
        PixelSpacing=_decimals(np.array(grid.spacing[1:])),
        SliceThickness=_decimals(np.array(grid.spacing[:1])),
    )
    dataset.update(shared)
    dataset.update(_ct_header() if modality == "CT" else _pet_header(grid.shape[0]))
    folder.mkdir(parents=True, exist_ok=True)
    for number, values in enumerate(volume.array):
        if modality == "PT":
            dataset.ImageIndex = number + 1
            dataset.RescaleSlope = f"{max(values.max(), 1) * BQML_PER_SUV / 32000:.6g}"
            values = values * BQML_PER_SUV / float(dataset.RescaleSlope)
        stored = np.rint(values - float(dataset.RescaleIntercept)).astype(np.int16)
        dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
        dataset.SOPInstanceUID, dataset.InstanceNumber = uid(modality, number), number + 1
        dataset.ImagePositionPatient = _decimals(grid.to_patient((number, 0, 0)))
        save(dataset, folder / f"{modality}{number:04}.dcm")


def _decimals(values: Array) -> list[str]:
    return [format_number_as_ds(round(float(value), 6)) for value in values.tolist()]


def _ct_header() -> Dataset:
    return item(
        SOPClassUID=CTImageStorage,
        ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
        PatientPosition="HFS",
        KVP=120,
        RescaleSlope=1,
        RescaleIntercept=CT_INTERCEPT,
    )


def _pet_header(slices: int) -> Dataset:
    tracer = item(
        RadiopharmaceuticalStartTime=INJECTED,
        RadionuclideTotalDose=DOSE_BQ,
        RadionuclideHalfLife=HALF_LIFE_SECONDS,
        RadionuclideCodeSequence=[],
    )
    return item(
        SOPClassUID=PositronEmissionTomographyImageStorage,
        ImageType=["ORIGINAL", "PRIMARY"],
        SeriesType=["STATIC", "IMAGE"],
        Units="BQML",
        CountsSource="EMISSION",
        CorrectedImage=["ATTN", "DECY"],
        DecayCorrection="START",
        DecayFactor=1,
        CollimatorType="NONE",
        NumberOfSlices=slices,
        FrameReferenceTime=0,
        ActualFrameDuration=180_000,
        RescaleIntercept=0,
        RadiopharmaceuticalInformationSequence=[tracer],
        PatientOrientationCodeSequence=[],
        PatientGantryRelationshipCodeSequence=[],
    )
