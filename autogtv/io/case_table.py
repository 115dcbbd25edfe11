"""cases.csv: the optional table that says which patient each case belongs to."""

import csv
from pathlib import Path

from autogtv.errors import InputError
from autogtv.io.cases import case_name

COLUMNS = ("case", "patient")


def read_patients(path: Path) -> dict[str, str]:
    """Case to patient. Takes any of Excel's separators, a title above the header and empty rows."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for separator in ",;\t":
        rows = [
            [case_name(cell.strip()) for cell in row]
            for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
        ]
        for number, row in enumerate(rows):
            header = [cell.lower() for cell in row]
            if set(COLUMNS) <= set(header):
                return _patients(path, header, rows[number + 1 :])
    raise InputError(f"{path} needs a header row with the columns {' and '.join(COLUMNS)}.")


def _patients(path: Path, header: list[str], rows: list[list[str]]) -> dict[str, str]:
    patients: dict[str, str] = {}
    for row in filter(any, rows):
        cells = dict(zip(header, row, strict=False))
        case, patient = cells.get("case"), cells.get("patient", "").casefold()
        if not (case and patient):
            raise InputError(f"{path}: the row {', '.join(row)!r} lacks a case or a patient.")
        if patients.setdefault(case, patient) != patient:
            raise InputError(f"{path} gives case {case} two patients. Keep one.")
    return patients
