"""Writing files so that a half-written one never passes for a whole one."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from autogtv.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, and moves it to ``path`` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its ending, from which image writers take the format.
    partial = path.with_name(f".partial-{uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """The system frees the lock when its process ends, however that happens."""
    from filelock import FileLock, Timeout  # It loads asyncio, which is slow.

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0.5)
    except Timeout as error:
        raise InputError(refusal) from error
    try:
        yield
    finally:
        lock.release()


def sync_folder(folder: Path) -> None:
    """So that a new name in it outlives a power cut. Windows cannot open a folder, and need not."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_digest(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:16]
