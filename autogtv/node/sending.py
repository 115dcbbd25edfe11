"""Getting structure sets from the outbox to their destinations."""

import shutil
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage
from pynetdicom import AE
from pynetdicom.status import code_to_category

from autogtv.console import log
from autogtv.files import atomic
from autogtv.node.addresses import Peer, Tls
from autogtv.node.records import Audit, NodeFolder

PAUSE_SECONDS = (1.0, 30.0)
CONNECT_SECONDS = 10

Destination = Peer | Path


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Sender:
    def __init__(
        self, folder: NodeFolder, title: str, destinations: Sequence[Destination], tls: Tls | None
    ) -> None:
        self.folder = folder
        self.title = title
        self.destinations = destinations
        self.context = tls.context(listening=False) if tls else None
        self._retries: dict[tuple[str, str], tuple[float, float]] = {}

    def send_all(self) -> None:
        waiting = self.folder.undelivered()
        newest = {audit.sources[0].series_uid: result for result, audit in waiting.items()}
        for result, audit in waiting.items():
            if newest[audit.sources[0].series_uid] != result:
                audit = audit.changed(superseded=True)
                audit.save(self.folder.audit_file(result))
            for place in self.destinations:
                if not audit.superseded and str(place) not in audit.delivered:
                    audit = self._try(result, audit, place)
            if audit.superseded or all(
                str(place) in audit.delivered for place in self.destinations
            ):
                self.folder.outgoing(result).unlink()
                self._retries = {key: v for key, v in self._retries.items() if key[0] != result}

    def _try(self, result: str, audit: Audit, place: Destination) -> Audit:
        due, pause = self._retries.get((result, str(place)), (0.0, PAUSE_SECONDS[0]))
        if time.monotonic() < due:
            return audit
        try:
            self._deliver(self.folder.outgoing(result), audit, place)
        except OSError as error:
            self._retries[result, str(place)] = (
                time.monotonic() + pause,
                min(2 * pause, PAUSE_SECONDS[1]),
            )
            trouble = f"{place}: {error.strerror or error}; it is tried again"
            if not due:
                log.warning(f"{audit.job}: {trouble}.")
            audit = audit.changed(trouble=trouble)
        else:
            log.info(f"{audit.job}: sent to {place}.")
            audit = audit.changed(delivered=audit.delivered | {str(place): now()}, trouble="")
        audit.save(self.folder.audit_file(result))
        return audit

    def _deliver(self, path: Path, audit: Audit, place: Destination) -> None:
        """The same file, under the same UID, however often an interruption makes it go."""
        if isinstance(place, Path):
            with atomic(place / f"RS.{audit.instance_uid}.dcm") as partial:
                shutil.copyfile(path, partial)
            return
        entity = AE(self.title)
        entity.connection_timeout = CONNECT_SECONDS
        entity.add_requested_context(RTStructureSetStorage, ImplicitVRLittleEndian)
        tls = (self.context, place.host) if self.context else None
        link = entity.associate(place.host, place.port, ae_title=place.title, tls_args=tls)
        if not link.is_established:
            raise OSError("it refuses the call" if link.is_rejected else "it does not answer")
        try:
            status = link.send_c_store(dcmread(path)).get("Status")
        except RuntimeError:
            status = None
        finally:
            link.release()
        if status is None or code_to_category(status) not in ("Success", "Warning"):
            raise OSError("it broke off" if status is None else f"it answers 0x{status:04X}")
