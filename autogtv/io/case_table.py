"""cases.csv: the optional table of each case's patient, centre and set."""

import csv
from dataclasses import dataclass
from pathlib import Path

from autogtv.errors import InputError
from autogtv.io.cases import case_name

_COLUMNS = {
    **dict.fromkeys(("case", "caseid"), "case"),
    **dict.fromkeys(("patient", "patientid"), "patient"),
    **dict.fromkeys(("centre", "center", "centreid", "centerid", "institution"), "centre"),
    **dict.fromkeys(("set", "split"), "set"),
}
_HELD_OUT = {"": False, "train": False, "training": False, "test": True}


@dataclass(frozen=True)
class CaseRow:
    """Text is in lower case, and empty where the table has no such column."""

    patient: str
    centre: str
    held_out: bool


def read_case_table(path: Path) -> dict[str, CaseRow]:
    """Takes any of Excel's separators, a title above the header and empty rows."""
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
            header = [_COLUMNS.get("".join(filter(str.isalpha, cell.lower())), "") for cell in row]
            known = list(filter(None, header))
            if "case" in known and len(set(known)) == len(known) > 1:
                return _rows(path, header, rows[number + 1 :])
    raise InputError(f"{path} needs a header row: case, and any of patient, centre and set.")


def _rows(path: Path, header: list[str], rows: list[list[str]]) -> dict[str, CaseRow]:
    table: dict[str, CaseRow] = {}
    for row in filter(any, rows):
        cells = dict(zip(header, row, strict=False))
        for column in ("case", "patient", "centre"):
            if column in header and not cells.get(column):
                raise InputError(f"{path}: the row {', '.join(row)!r} has no {column}.")
        patient, centre, part = (cells.get(c, "").casefold() for c in ("patient", "centre", "set"))
        if part not in _HELD_OUT:
            raise InputError(f"{path}: the set of {cells['case']} must be train or test.")
        entry = CaseRow(patient, centre, _HELD_OUT[part])
        if table.setdefault(cells["case"], entry) != entry:
            raise InputError(f"{path} has two different rows for {cells['case']}. Keep one.")
    return table
