"""cases.csv: the optional table of each case's patient, centre, set and missing contours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from autogtv.errors import InputError
from autogtv.io.tables import Table
from autogtv.targets import Target

NAME_SEPARATOR = "|"
_COLUMNS = {
    "case": ("case", "caseid"),
    "patient": ("patient", "patientid", "subject", "subjectid", "mrn"),
    "centre": ("centre", "center", "centreid", "centerid", "institution", "site", "hospital"),
    "set": ("set", "split"),
    "not_contoured": ("notcontoured",),
}
_HELD_OUT = {"": False, "train": False, "training": False, "test": True}


@dataclass(frozen=True)
class CaseRow:
    """Patient and centre are in lower case, and empty where the table has no such column.

    ``not_contoured`` names the targets that the case may have, though its label does not show them.
    """

    patient: str
    centre: str
    held_out: bool
    not_contoured: tuple[str, ...] = ()


def open_case_table(path: Path) -> Table:
    return Table.read(path, _COLUMNS, "case, and any of patient, centre, set and not_contoured")


def read_case_table(path: Path, targets: Sequence[Target]) -> dict[str, CaseRow]:
    table: dict[str, CaseRow] = {}
    typed = open_case_table(path)
    for column in typed.unknown_columns:
        # A slip here would put a patient on both sides of a fold.
        if near := get_close_matches(column.lower(), set(_COLUMNS) - set(typed.columns), 1, 0.7):
            raise InputError(
                f"{path}: name the column {column!r} {near[0]}, or something unlike it."
            )
    for cells in typed.rows:
        for column in ("case", "patient", "centre"):
            if cells.get(column) == "":
                raise InputError(f"{path}: the row {', '.join(cells.values())!r} has no {column}.")
        patient, centre, part = (cells.get(c, "").casefold() for c in ("patient", "centre", "set"))
        if part not in _HELD_OUT:
            raise InputError(f"{path}: the set of {cells['case']} must be train or test.")
        missing = _target_names(path, cells.get("not_contoured", ""), targets)
        entry = CaseRow(patient, centre, _HELD_OUT[part], missing)
        if table.setdefault(cells["case"], entry) != entry:
            raise InputError(f"{path} has two different rows for {cells['case']}. Keep one.")
    return table


def _target_names(path: Path, cell: str, targets: Sequence[Target]) -> tuple[str, ...]:
    known, typed = {target.name.casefold() for target in targets}, set()
    for part in cell.casefold().split(NAME_SEPARATOR):
        typed |= (
            {part.strip()} if part.strip() in known else {*map(str.strip, re.split("[,;]", part))}
        )
    if unknown := sorted(typed - known - {""}):
        names = ", ".join(target.name for target in targets)
        raise InputError(
            f"{path}: not_contoured names {unknown[0]!r}, and the targets are {names}."
        )
    return tuple(target.name for target in targets if target.name.casefold() in typed)
