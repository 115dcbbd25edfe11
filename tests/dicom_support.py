"""DICOM files made element by element with pydicom, so that our own writers are not the oracle."""

import shutil
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset

from autogtv.dicom.export import open_export
from autogtv.dicom.patient import Patient
from autogtv.io.cases import read_single
from tests.support import REAL_DATA

CLASSES = {
    "CT": uid.CTImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "MR": uid.MRImageStorage,
    "RTSTRUCT": uid.RTStructureSetStorage,
    "RTPLAN": uid.RTPlanStorage,
    "REG": uid.SpatialRegistrationStorage,
}
AXIAL = (1, 0, 0, 0, 1, 0)
HALF_LIFE = 6586.2
BLANK_FOR_HIGHDICOM = dict.fromkeys(
    (
        "PatientBirthDate",
        "PatientSex",
        "AccessionNumber",
        "StudyID",
        "StudyDate",
        "StudyTime",
    ),
    "",
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def unpacked(name, folder):
    archive = REAL_DATA / "dicom" / f"{name}.tar.xz"
    if not archive.exists():
        pytest.skip("the real DICOM files are not here")
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return Path(folder, name)


def item(**values):
    dataset = Dataset()
    for keyword, value in values.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def named(*words):
    return uid.generate_uid(entropy_srcs=[str(word) for word in words])


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def store(path, modality, patient="P1", **values):
    common = {
        "SOPClassUID": CLASSES.get(modality),
        "SOPInstanceUID": named(path),
        "Modality": modality,
        "PatientName": "Doe^Jane",
        "PatientID": patient,
        "StudyInstanceUID": named(patient, "study"),
        "SeriesInstanceUID": named(path, "series"),
    }
    dataset = item(**common | values)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return Path(path)


def edit(paths, **values):
    """None removes an element."""
    for path in paths:
        dataset = dcmread(path)
        for keyword, value in values.items():
            dataset.pop(keyword, None) if value is None else setattr(dataset, keyword, value)
        dataset.save_as(path)


@dataclass
class Slices:
    """A series about ``centre``. ``heights`` are along the table, as with gantry tilt."""

    folder: str = "export/ct"
    modality: str = "CT"
    patient: str = "P1"
    frame: str = "frame"
    size: tuple = (24, 28)
    spacing: tuple = (2.0, 2.0)
    orientation: tuple = AXIAL
    heights: tuple = tuple(range(-15, 16, 3))
    table: tuple = (0, 0, 1)
    centre: tuple = (0, 0, 0)
    paths: list = field(default_factory=list)

    @property
    def frame_uid(self):
        return named(self.patient, self.frame)

    @property
    def uid(self):
        return named(self.folder, self.patient)

    @property
    def points(self):
        """(slice, row, column, xyz), by the standard's equation C.7.6.2.1-1."""
        across, down = np.reshape(self.orientation, (2, 3))
        rows, columns = (np.indices(self.size).T - (np.array(self.size) - 1) / 2).T
        plane = np.multiply.outer(rows * self.spacing[0], down)
        plane = plane + np.multiply.outer(columns * self.spacing[1], across)
        return np.multiply.outer(self.heights, self.table)[:, None, None] + plane + self.centre

    def write(self, values=None, slopes=None, **header):
        """``values`` is an array, or a function of the points."""
        values = body if values is None else values
        values = values(self.points) if callable(values) else values
        if self.modality == "PT":
            header = {"Units": "GML", "CorrectedImage": ["ATTN", "DECY"]} | header
        slopes = [0.001 if self.modality == "PT" else 1] * len(values) if slopes is None else slopes
        for number, (plane, corner) in enumerate(zip(values, self.points[:, 0, 0], strict=True)):
            elements = {
                "SeriesInstanceUID": self.uid,
                "FrameOfReferenceUID": self.frame_uid,
                "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
                "InstanceNumber": number + 1,
                "ImagePositionPatient": decimals(corner),
                "ImageOrientationPatient": decimals(self.orientation),
                "PixelSpacing": decimals(self.spacing),
                "RescaleSlope": slopes[number],
                "RescaleIntercept": 0,
                "Rows": self.size[0],
                "Columns": self.size[1],
                "SamplesPerPixel": 1,
                "PhotometricInterpretation": "MONOCHROME2",
                "BitsAllocated": 16,
                "BitsStored": 16,
                "HighBit": 15,
                "PixelRepresentation": 1,
                "PixelData": np.rint(plane / slopes[number]).astype("<i2").tobytes(),
            }
            path = Path(self.folder, f"{(number * 37) % 1009:04}")
            self.paths.append(store(path, self.modality, self.patient, **elements | header))
        return self

    def draw(self, path, rois, references=True, **header):
        """``rois`` gives each name's loops, in patient space."""
        series = item(SeriesInstanceUID=self.uid)
        study = item(RTReferencedSeriesSequence=[series])
        frame = item(
            FrameOfReferenceUID=self.frame_uid,
            RTReferencedStudySequence=[study] if references else None,
        )
        numbered = [(10 - n, name, loops) for n, (name, loops) in enumerate(rois.items())]
        elements = {
            "StructureSetLabel": Path(path).name[:16],
            "ReferencedFrameOfReferenceSequence": [frame],
            "StructureSetROISequence": [
                item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=self.frame_uid)
                for n, name, _ in numbered
            ],
            "ROIContourSequence": [
                item(ReferencedROINumber=n, ContourSequence=[contour(loop) for loop in loops])
                for n, _, loops in reversed(numbered)
                if loops
            ],
        }
        return store(path, "RTSTRUCT", self.patient, **elements | header)


def contour(points):
    return item(
        ContourGeometricType="POINT" if len(points) == 1 else "CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
        ContourData=decimals(points),
    )


def square(z, half=6, x=0, y=0):
    return [(x + a * half, y + b * half, z) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))]


def box(half=6, x=0, y=0, heights=(-3, 0, 3)):
    return [square(z, half, x, y) for z in heights]


def body(points):
    return np.where(np.linalg.norm(points[..., :2], axis=-1) < 20, 40, -1000)


def uptake(points):
    return 1 + 7 * (np.linalg.norm(points, axis=-1) < 8)


def ramp(points):
    return points @ [3.0, -5.0, 7.0]


def centres(volume):
    return volume.grid.to_patient(np.moveaxis(np.indices(volume.grid.shape), 0, -1))


def read_patient(folder="export"):
    with open_export(Path(folder)) as export:
        (patient,) = export.patients
        return Patient.read(patient, export.files_of(patient))


def read_series(folder="export"):
    (series,) = read_patient(folder).series
    return series


def filled(outlines, series, name):
    mask = np.zeros(series.stack.shape, bool)
    for roi in outlines.rois:
        if roi.name == name:
            outlines.fill(mask, roi, series.stack)
    return mask


def imported(folder="Dataset001_Test", case="case0001"):
    """The channels, then the labels."""
    paths = [
        *sorted(Path(folder).glob(f"imagesTr/{case}_*")),
        *Path(folder).glob(f"labelsTr/{case}.*"),
    ]
    return [read_single(path) for path in paths]
