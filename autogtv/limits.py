"""The most that autogtv takes. Each is well above what clinics have; past it, refusal is quick."""

from pathlib import Path

from autogtv.errors import InputError

MAX_VOXELS = 2**31
MAX_EXTENT_MM = 5000.0
MAX_WORKING_VOXELS = 2**30
MAX_CASES = 50_000
MAX_FILES_OF_A_PATIENT = 50_000
MAX_FOLDER_DEPTH = 64
MAX_TEXT_BYTES = 2**28
MAX_RECIPE_BYTES = 2**16
MAX_ARCHIVE_BYTES = 2**34
MAX_ARCHIVE_ENTRIES = 500
MAX_LEVELS, MAX_LAYERS, MAX_WIDTH, MAX_KERNEL = 12, 32, 4096, 9
MAX_BATCH_VOXELS = 2**29


def check_limit(found: int, most: int, what: str) -> None:
    if found > most:
        raise InputError(f"there are {found:,} {what}, and the limit is {most:,}.")


def read_limited(path: Path, most: int = MAX_TEXT_BYTES) -> bytes:
    check_limit(path.stat().st_size, most, f"bytes in {path}")
    return path.read_bytes()
