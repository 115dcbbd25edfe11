"""What every object that we write takes from the images that it belongs to."""

import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Literal

from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian

from autogtv.dicom.files import text
from autogtv.errors import InputError
from autogtv.targets import Target

UTF_8 = "ISO_IR 192"
MAX_NAME_BYTES = 64
ALWAYS_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber"),
    *("ReferringPhysicianName", "FrameOfReferenceUID", "PositionReferenceIndicator"),
)
COPIED_IF_THERE = ("SpecificCharacterSet", "IssuerOfPatientID", "StudyDescription")
_SHORT_TEXTS, MAX_SHORT_TEXT = ("StudyID", "AccessionNumber"), 16

Kind = Literal["GTV", "CTV", "PTV", "ORGAN"]
_KINDS: dict[Kind, str] = {"PTV": "ptv", "CTV": "ctv", "GTV": "gtv|tumou?r|lesion|primary|nodes?$"}


def item(**values: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def identity_of(image: Dataset, targets: Sequence[Target], *, unicode: bool = False) -> Dataset:
    """The patient, the study and the frame of reference, in a character set that fits the names."""
    for target in targets:
        check_name(target.name)
    dataset = item(**dict.fromkeys(ALWAYS_COPIED, ""))
    for keyword in (*ALWAYS_COPIED, *COPIED_IF_THERE):
        # A study's number that is too long would make our file invalid too; its UID is enough.
        too_long = keyword in _SHORT_TEXTS and len(text(image, keyword)) > MAX_SHORT_TEXT
        if keyword in image and not too_long:
            dataset[keyword] = deepcopy(image[keyword])
    if unicode or not all(target.name.isascii() for target in targets):
        dataset.SpecificCharacterSet = UTF_8
        for element in dataset:
            if element.VR == "PN":  # A name keeps the bytes that it was read from.
                element.value = str(element.value)
    return dataset


def check_name(name: str) -> None:
    if (
        not 0 < len(name.strip().encode()) <= MAX_NAME_BYTES
        or "\\" in name
        or not name.isprintable()
    ):
        raise InputError(
            f"{name!r} cannot name an ROI: DICOM allows 1 to {MAX_NAME_BYTES} bytes, and neither "
            "backslashes nor control characters."
        )


def kind_of(target: Target) -> Kind:
    name = target.name.lower()
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, name)), "ORGAN")


def save(dataset: Dataset, path: Path) -> None:
    """In implicit VR, where a value may be longer than 64 KB."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)
