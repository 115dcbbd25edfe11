"""A folder tree of DICOM files, sorted by patient. Names of files and folders count for nothing."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from autogtv.dicom.files import PREAMBLE_BYTES, reading, starts_as_dicom, text
from autogtv.errors import InputError
from autogtv.limits import MAX_CASES, MAX_FOLDER_DEPTH, check_limit

DIRECTORY_CLASS = "1.2.840.10008.1.3.10"
_IDENTITY = [int(Tag(name)) for name in ("PatientName", "PatientID", "StudyInstanceUID")]


class NoDicomError(InputError):
    pass


@dataclass(frozen=True)
class Export:
    """``damaged`` tells of the files and folders that could not be traced to any patient."""

    patients: list[str]
    damaged: list[str]
    _index: sqlite3.Connection

    def files_of(self, patient: str) -> list[Path]:
        rows = self._index.execute("SELECT path FROM files WHERE patient = ?", (patient,))
        return sorted(Path(os.fsdecode(path)) for (path,) in rows)


@contextmanager
def open_export(source: Path) -> Iterator[Export]:
    """``source`` is a folder or a single file."""
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    damaged: list[str] = []
    # An unnamed database spills to a temporary file, so memory does not grow with the export.
    with closing(sqlite3.connect("")) as index:
        index.execute("CREATE TABLE files (patient TEXT, path BLOB)")
        index.execute("CREATE INDEX by_patient ON files (patient)")
        for path in files_under(source, damaged):
            try:
                if patient := _patient_of(path):
                    index.execute("INSERT INTO files VALUES (?, ?)", (patient, os.fsencode(path)))
            except InputError as error:
                damaged.append(str(error))
        rows = index.execute("SELECT DISTINCT patient FROM files ORDER BY patient")
        patients = [patient for (patient,) in rows]
        check_limit(len(patients), MAX_CASES, f"patients in {source}")
        if not patients:
            raise NoDicomError(
                " ".join(
                    [f"{source} holds no DICOM file. If it is an archive, unpack it.", *damaged[:1]]
                )
            )
        yield Export(patients, damaged, index)


def files_under(source: Path, damaged: list[str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        damaged.append(f"{error.filename} cannot be read ({error.strerror}).")

    if source.is_file():
        yield str(source)
        return
    seen = set()
    for folder, subfolders, names in os.walk(source, onerror=note, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        check_limit(
            len(Path(folder).parts) - len(source.parts),
            MAX_FOLDER_DEPTH,
            f"levels of folders in {source}",
        )
        # Hidden ones are a system's litter, or files that are still being written.
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        paths = (os.path.join(folder, name) for name in names if not name.startswith("."))
        yield from filter(os.path.isfile, paths)


def patient_key(header: Dataset) -> str:
    """The patient's ID, or, where it was blanked, the study's."""
    return text(header, "PatientID") or text(header, "StudyInstanceUID")


def _patient_of(path: str) -> str | None:
    with reading(path), open(path, "rb") as file:
        if not starts_as_dicom(start := file.read(PREAMBLE_BYTES + 4)):
            return None
        file.seek(0)
        last = _IDENTITY[-1]
        head = read_partial(file, lambda tag, *_: int(tag) > last, None, True, _IDENTITY)
        if head.file_meta.get("MediaStorageSOPClassUID") == DIRECTORY_CLASS:
            return None
        patient = patient_key(head)
        if not patient and start.endswith(b"DICM"):
            raise ValueError("it names neither a patient nor a study")
        return patient
