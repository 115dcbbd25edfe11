"""Writing contours without ever replacing a file that is the user's."""

from pathlib import Path

from autogtv.errors import InputError
from autogtv.files import atomic, file_digest, write_text
from autogtv.geometry import Volume
from autogtv.io.images import ENDINGS, split_ending, write_volume

RECORDS_FOLDER = ".autogtv"


def contour_path(folder: Path, case: str, like: Path) -> Path:
    """In the format of the image."""
    _, ending = split_ending(like) or ("", ENDINGS[0])
    return folder / f"{case}{ending}"


def check_replaceable(path: Path) -> None:
    """A contour that we wrote may be replaced, but not once someone has corrected it."""
    if path.exists() and file_digest(path) not in _recorded(path):
        raise InputError(
            f"{path} is already there, and autogtv did not write it as it is now. Choose another "
            "output folder, or give --overwrite."
        )


def write_contour(path: Path, labels: Volume, like: Path, *, overwrite: bool = False) -> None:
    if split_ending(path) is None:
        raise InputError(f"{path} must end in one of {', '.join(ENDINGS)}.")
    if path.exists() and path.samefile(like):
        raise InputError(f"{path} is the image itself. Choose another output folder.")
    if not overwrite:
        check_replaceable(path)
    with atomic(path) as partial:
        write_volume(partial, labels, like)
        # Both the old content and the new are ours, whichever an interruption leaves in place.
        old = {file_digest(path)} & _recorded(path) if path.exists() else set()
        write_text(_record(path), "\n".join([*old, file_digest(partial)]))


def _record(path: Path) -> Path:
    return path.parent / RECORDS_FOLDER / f"{path.name}.sha256"


def _recorded(path: Path) -> set[str]:
    return set(_record(path).read_text().split()) if _record(path).exists() else set()
