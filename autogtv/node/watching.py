"""Taking in the DICOM files that appear in a folder. They are copied, and left there."""

import os
from pathlib import Path

from autogtv.console import log
from autogtv.dicom.export import files_under
from autogtv.dicom.files import PREAMBLE_BYTES, starts_as_dicom
from autogtv.documents import Document
from autogtv.errors import InputError
from autogtv.files import text_digest
from autogtv.node.spool import Spool


class Taken(Document):
    """Hashes of each file's path, size and time, so that a restart takes none of them again."""

    files: frozenset[str] = frozenset()


class Watcher:
    def __init__(self, folder: Path, spool: Spool) -> None:
        self.folder = folder
        self.spool = spool
        self._record = spool.folder.path / "watched.json"
        self._taken = (Taken.load(self._record) if self._record.exists() else Taken()).files
        self._seen: set[str] = set()

    def look(self) -> None:
        """A file is taken once it is the same in two looks, and again if it changes."""
        seen, taken = set(), set()
        for path in files_under(self.folder, []):
            try:
                found = os.stat(path)
                seen.add(state := text_digest(os.fsencode(path), found.st_size, found.st_mtime_ns))
                if state in self._taken or (state in self._seen and self._take(path)):
                    taken.add(state)
            except OSError:  # Gone, locked by its writer, or no room: tried at the next look.
                continue
        self._seen = seen
        # An empty folder may be a share that is away for a while.
        if seen and taken != self._taken:
            self._taken = frozenset(taken)
            Taken(files=self._taken).save(self._record)

    def _take(self, path: str) -> bool:
        with open(path, "rb") as file:
            if starts_as_dicom(start := file.read(PREAMBLE_BYTES + 4)):
                try:
                    self.spool.store(start + file.read())
                except InputError:
                    log.warning("a file in the watched folder cannot be read, or lacks its UIDs.")
        return True
