"""Writing results without ever replacing a file that is the user's."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from autogtv.errors import InputError
from autogtv.files import atomic, file_digest, write_text
from autogtv.geometry import Volume
from autogtv.io.images import ENDINGS, split_ending, write_volume
from autogtv.io.tables import guarded

RECORDS_FOLDER = ".autogtv"


def contour_path(folder: Path, case: str, like: Path) -> Path:
    """In the format of the image."""
    _, ending = split_ending(like) or ("", ENDINGS[0])
    return folder / f"{case}{ending}"


def check_replaceable(path: Path) -> None:
    """A file that we wrote may be replaced, but not once someone has corrected it."""
    if path.exists() and path.stat().st_size and file_digest(path) not in _recorded(path):
        raise InputError(
            f"{path} is already there, and autogtv did not write it as it is now. Move it "
            "away; predict, evaluate and report also take -o and --overwrite."
        )


@contextmanager
def output(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Like ``atomic``, and records the file as ours."""
    if not overwrite:
        check_replaceable(path)
    with atomic(path) as partial:
        yield partial
        # Both the old content and the new are ours, whichever an interruption leaves in place.
        old = {file_digest(path)} & _recorded(path) if path.exists() else set()
        write_text(_record(path), "\n".join([*old, file_digest(partial)]))


def is_ours(path: Path) -> bool:
    """Whether it is there just as we wrote it."""
    return path.is_file() and file_digest(path) in _recorded(path)


def discard(paths: Iterable[Path]) -> None:
    """Removes those that are our own and unchanged."""
    for path in paths:
        if is_ours(path):
            path.unlink()


def write_image(
    path: Path, volume: Volume, like: Path | None = None, *, overwrite: bool = False
) -> None:
    if split_ending(path) is None:
        raise InputError(f"{path} must end in one of {', '.join(ENDINGS)}.")
    if like and path.exists() and path.samefile(like):
        raise InputError(f"{path} is the image itself. Choose another output folder.")
    with output(path, overwrite=overwrite) as partial:
        write_volume(partial, volume, like)


def write_document(path: Path, text: str, *, overwrite: bool = False) -> None:
    with output(path, overwrite=overwrite) as partial:
        partial.write_bytes(text.encode())


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    """An undefined number is an empty cell, and text never becomes a spreadsheet's formula."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            return guarded(value)
        return "" if value != value else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows({key: cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _record(path: Path) -> Path:
    return path.parent / RECORDS_FOLDER / f"{path.name}.sha256"


def _recorded(path: Path) -> set[str]:
    return set(_record(path).read_text().split()) if _record(path).exists() else set()
