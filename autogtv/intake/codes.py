"""Names for patients that may serve as file names, and that give no identity away."""

import os
import re
from pathlib import Path
from typing import Self

from autogtv.documents import Document
from autogtv.errors import InputError
from autogtv.files import text_digest

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
MAX_STEM = 80


def file_stem(patient_id: str, others: list[str]) -> str:
    """The ID itself, if it is safe as a file name and no other differs from it only in case."""
    stem = "_".join(re.findall(r"[A-Za-z0-9][A-Za-z0-9_.-]*", patient_id))[:MAX_STEM].rstrip(".")
    twin = any(other != patient_id and other.lower() == patient_id.lower() for other in others)
    if stem == patient_id and not twin and not _WINDOWS_DEVICES.fullmatch(stem):
        return stem
    return f"{stem.replace('.', '_') or 'patient'}-{text_digest(patient_id)[:6]}"


class Key(Document):
    """Each patient's ID, by case. It lies beside the data set, so that it does not travel along."""

    patients: dict[str, str] = {}

    @classmethod
    def open(cls, path: Path, cases: list[str]) -> Self:
        key = cls.load(path) if path.exists() else cls()
        if set(cases) - set(key.patients):
            raise InputError(
                f"{path} is missing, or is of another data set, so it is not known which patients "
                "are already imported. Put it back, or import into a new folder."
            )
        return key

    def case_of(self, patient_id: str) -> str | None:
        return next((case for case, known in self.patients.items() if known == patient_id), None)

    def add(self, path: Path, patient_id: str, *, keep_id: bool) -> str:
        taken = {case.lower() for case in self.patients}
        codes = (f"case{number:04}" for number in range(1, len(taken) + 2))
        wanted = [file_stem(patient_id, list(self.patients))] * keep_id
        case = next(name for name in (*wanted, *codes) if name.lower() not in taken)
        self.patients[case] = patient_id
        self.save(path)
        os.chmod(path, 0o600)
        return case
