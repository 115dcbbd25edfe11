"""The images that a node has acknowledged, within a cap on disk use."""

import errno
import io
import os
import secrets
import shutil
import threading
import time
from pathlib import Path
from uuid import uuid4

from pydicom.pixels.utils import get_expected_length

from autogtv.console import log
from autogtv.dicom.export import patient_key
from autogtv.dicom.files import read_file, reading, text
from autogtv.dicom.outlines import MAKER
from autogtv.dicom.patient import USEFUL_MODALITIES
from autogtv.errors import InputError
from autogtv.files import sync_folder, text_digest, write_text
from autogtv.node.records import NodeFolder

_IN_USE = ("receiving", "contouring")


class Spool:
    """Any thread may call it. What has been done for ``settled_seconds`` may make way for more."""

    def __init__(self, folder: NodeFolder, most_bytes: int, settled_seconds: float) -> None:
        self.settled_seconds = settled_seconds
        self.folder = folder
        self.most_bytes = most_bytes
        self._lock = threading.RLock()
        self._scratch = folder.path / "scratch"
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir()
        # Without it, anyone with a log could try IDs until one gives a job's name.
        salt = folder.path / "salt"
        if not salt.exists():
            write_text(salt, secrets.token_hex())
        self._salt = salt.read_text()
        self._bytes = sum(_size(folder.images(job)) for job in folder.jobs())

    def store(self, content: bytes) -> None:
        """Returns once the file is on disk, or is of no use. OSError if there is no room."""
        header = read_file(io.BytesIO(content), pixels=True)
        with reading("an image"):
            patient, modality = patient_key(header), text(header, "Modality")
            uids = text(header, "SeriesInstanceUID"), text(header, "SOPInstanceUID")
            if modality not in USEFUL_MODALITIES or text(header, "Manufacturer") == MAKER:
                return
            is_plain = "Rows" in header and not header.file_meta.TransferSyntaxUID.is_compressed
            if is_plain and len(header.PixelData) < get_expected_length(header):
                raise EOFError("it is cut short")
        if not (patient and all(uids)):
            raise InputError("an image names no patient, study, series or instance.")
        path = self.folder.images(text_digest(self._salt, patient)) / f"{text_digest(*uids)}.dcm"
        with self._lock:
            earlier = path.read_bytes() if path.exists() else b""
            if earlier == content:
                os.utime(path.parent)  # Its sender is still at work, or asks for another try.
                return
            self._make_room(len(content) - len(earlier), path.parent.name)
        partial = self._scratch / uuid4().hex
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            with self._lock:
                self._keep(partial, path)
            sync_folder(path.parent)
        finally:
            partial.unlink(missing_ok=True)

    def delete_old(self, keep_seconds: float) -> None:
        for job in self.folder.jobs():
            with self._lock:
                stamp = self.folder.stamp(job)
                if (
                    stamp
                    and time.time() - stamp / 1e9 > keep_seconds
                    and (stage := self._stage(job)) not in _IN_USE
                ):
                    (log.info if stage == "done" else log.warning)(
                        f"{job}: deleted; it was {stage}."
                    )
                    self._delete(job)

    def _keep(self, partial: Path, path: Path) -> None:
        growth = partial.stat().st_size - (path.stat().st_size if path.exists() else 0)
        self._make_room(growth, path.parent.name)
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
            sync_folder(path.parent.parent)
        partial.replace(path)
        self._bytes += growth

    def _make_room(self, needed: int, growing: str) -> None:
        if self._bytes + needed <= self.most_bytes:
            return
        for job in sorted(self.folder.jobs(), key=self.folder.stamp):
            settled = time.time() - self.folder.stamp(job) / 1e9 > self.settled_seconds
            if settled and job != growing and self._stage(job) == "done":
                log.info(f"{job}: deleted to make room; it was done.")
                self._delete(job)
                if self._bytes + needed <= self.most_bytes:
                    return
        raise OSError(errno.ENOSPC, "the node holds all that --disk allows")

    def _stage(self, job: str) -> str:
        found = self.folder.job(job)
        return found.stage if found.stamp == self.folder.stamp(job) else "receiving"

    def _delete(self, job: str) -> None:
        # Moved first, so that an interruption cannot leave part of a series to be contoured.
        doomed = self.folder.images(job).rename(self._scratch / uuid4().hex)
        self._bytes -= _size(doomed)
        shutil.rmtree(doomed)
        for path in self.folder.job_file(job).parent.glob(f"{job}.*"):
            path.unlink()


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())
