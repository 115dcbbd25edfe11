"""Tables that people edit in a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autogtv.errors import InputError
from autogtv.files import write_text
from autogtv.io.cases import case_name
from autogtv.limits import read_limited

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
BYTE_ORDER_MARK = "\ufeff"


def guarded(text: str) -> str:
    """So that a spreadsheet does not take it for a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


@dataclass(frozen=True)
class Table:
    """``columns`` are by our names, and empty for those that we do not know.

    ``lines`` hold every cell as it was typed, and the header is the one at ``header_line``.
    """

    path: Path
    separator: str
    lines: list[list[str]]
    header_line: int
    columns: list[str]

    @classmethod
    def new(cls, path: Path, columns: Sequence[str]) -> "Table":
        return cls(path, ",", [list(columns)], 0, list(columns))

    @classmethod
    def read(cls, path: Path, spellings: Mapping[str, Sequence[str]], wanted: str) -> "Table":
        """Takes any of Excel's separators, a title above the header and empty rows.

        The header has the first column of ``spellings`` and another; ``wanted`` says so in words.
        """
        try:
            content = read_limited(path).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        names = {spelling: name for name, known in spellings.items() for spelling in known}
        for separator in ",;\t":
            try:
                source = io.StringIO(content, newline="")
                lines = list(csv.reader(source, delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"{path} is not a CSV table: {error}.") from error
            for number, line in enumerate(lines):
                columns = [names.get("".join(filter(str.isalpha, c.lower())), "") for c in line]
                known = list(filter(None, columns))
                if next(iter(spellings)) in known and len(set(known)) == len(known) > 1:
                    return cls(path, separator, lines, number, columns)
        raise InputError(f"{path} needs a header row: {wanted}.")

    @property
    def unknown_columns(self) -> list[str]:
        pairs = zip(self.lines[self.header_line], self.columns, strict=True)
        return [cell.strip() for cell, column in pairs if cell.strip() and not column]

    @property
    def rows(self) -> list[dict[str, str]]:
        """Each has every known column."""
        rows = []
        for line in self.lines[self.header_line + 1 :]:
            cells = [case_name(_unguarded(cell.strip())) for cell in line]
            if any(cells[len(self.columns) :]):
                raise InputError(
                    f"{self.path}: the row {self.separator.join(cells)!r} has more cells than the "
                    f"header. Put a cell that holds a {self.separator!r} in quotes."
                )
            if any(cells):
                pairs = zip(self.columns, cells + [""] * len(self.columns), strict=False)
                rows.append({column: cell for column, cell in pairs if column})
        return rows

    def put(self, key: str, cells: Mapping[str, str], defaults: Mapping[str, str]) -> None:
        """Sets ``cells`` in the row that has their ``key``. A new row also gets ``defaults``."""
        for column in cells:
            if cells[column] and column not in self.columns:
                self.columns.append(column)
                self.lines[self.header_line].append(column)
        place, below = self.columns.index(key), self.lines[self.header_line + 1 :]
        found = [
            line
            for line in below
            if _unguarded("".join(line[place : place + 1]).strip()) == cells[key]
        ]
        if not found:
            found, cells = [[]], {**defaults, **cells}
            self.lines.extend(found)
        for line in found:
            line += [""] * (len(self.columns) - len(line))
            for number, column in enumerate(self.columns):
                line[number] = guarded(cells[column]) if column in cells else line[number]

    def save(self) -> None:
        content = io.StringIO()
        csv.writer(content, delimiter=self.separator, lineterminator="\n").writerows(self.lines)
        # Only with the mark does Excel read accents as UTF-8, and save them so.
        write_text(
            self.path, BYTE_ORDER_MARK * (not content.getvalue().isascii()) + content.getvalue()
        )


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
