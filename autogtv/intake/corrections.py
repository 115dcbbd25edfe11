"""The table in which a user supplies what a patient's files lack or leave open."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autogtv.console import log
from autogtv.dicom.suv import Measures
from autogtv.errors import InputError
from autogtv.io.case_table import NAME_SEPARATOR
from autogtv.io.datasets import some
from autogtv.io.tables import Table

_COLUMNS = {
    "patient": ("patient", "patientid"),
    "weight_kg": ("weightkg", "weight"),
    "height_cm": ("heightcm", "height"),
    "dose_mbq": ("dosembq", "dose"),
    "series": ("series",),
    "centre": ("centre", "center"),
    "note": ("note", "notes", "comment"),
}
# Outside these, the number is in another unit.
_RANGES = {"weight_kg": (1, 400), "height_cm": (30, 250), "dose_mbq": (20, 3000)}
_WANTED = "patient, and any of weight_kg, height_cm, dose_MBq, series, centre and note"


@dataclass(frozen=True)
class Correction:
    measures: Measures = field(default_factory=Measures)
    series: tuple[str, ...] = ()
    centre: str = ""


def read_corrections(path: str | Path | None, patients: Sequence[str]) -> dict[str, Correction]:
    """For each of ``patients``, by ID."""
    corrections = dict.fromkeys(patients, Correction())
    if path is None:
        return corrections
    table, seen = Table.read(Path(path), _COLUMNS, _WANTED), dict[str, Correction]()
    if table.unknown_columns:
        raise InputError(f"{path}: {table.unknown_columns[0]!r} is not a column. Use {_WANTED}.")
    strangers = []
    for row in table.rows:
        numbers = {name: _number(path, name, row[name]) for name in _RANGES if row.get(name)}
        series = tuple(filter(str.strip, row.get("series", "").split(NAME_SEPARATOR)))
        correction = Correction(Measures(**numbers), series, row.get("centre", ""))
        patient = _patient(path, row["patient"], patients)
        if patient is None:
            strangers.append(repr(row["patient"]))
        elif seen.setdefault(patient, correction) != correction:
            raise InputError(f"{path} has two different rows for {row['patient']}. Keep one.")
    if strangers:
        log.warning(f"{path} has rows for patients who are not here: {some(strangers)}.")
    return corrections | seen


def _patient(path: str | Path, typed: str, patients: Sequence[str]) -> str | None:
    """A spreadsheet drops the leading zeros of an ID."""
    loose = [p for p in patients if p.casefold().lstrip("0") == typed.casefold().lstrip("0")]
    if len(loose) > 1 and typed not in patients:
        raise InputError(
            f"{path}: {typed!r} could be {' or '.join(loose)}. Type it in full, as text."
        )
    return typed if typed in patients else next(iter(loose), None)


def _number(path: str | Path, column: str, cell: str) -> float:
    low, high = _RANGES[column]
    value = float(cell.replace(",", ".")) if re.fullmatch(r"\d+([.,]\d+)?", cell) else 0
    if not low <= value <= high:
        raise InputError(f"{path}: {column} must be a number from {low} to {high}, not {cell!r}.")
    return value
