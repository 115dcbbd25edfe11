"""Taking in the DICOM files that appear in a folder. They are copied, and left there."""

import os
from pathlib import Path

from autogtv.console import log
from autogtv.dicom.export import files_under
from autogtv.dicom.files import PREAMBLE_BYTES, starts_as_dicom
from autogtv.errors import InputError
from autogtv.node.spool import Spool


class Watcher:
    def __init__(self, folder: Path, spool: Spool) -> None:
        self.folder = folder
        self.spool = spool
        self._seen: dict[str, tuple[tuple[int, int], bool]] = {}

    def look(self) -> None:
        """A file is taken once it is the same in two looks, and again if it changes."""
        seen = {}
        for path in files_under(self.folder, []):
            try:
                found = os.stat(path)
                state = found.st_size, found.st_mtime_ns
                earlier, taken = self._seen.get(path, (None, False))
                seen[path] = state, state == earlier and (taken or self._take(path))
            except OSError:  # Gone, locked by its writer, or no room: tried at the next look.
                continue
        self._seen = seen

    def _take(self, path: str) -> bool:
        with open(path, "rb") as file:
            if starts_as_dicom(start := file.read(PREAMBLE_BYTES + 4)):
                try:
                    self.spool.store(start + file.read())
                except InputError:
                    log.warning("a file in the watched folder cannot be read, or lacks its UIDs.")
        return True
