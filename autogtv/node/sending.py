"""Getting structure sets from the outbox to their destinations."""

import shutil
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage
from pynetdicom import AE
from pynetdicom.status import code_to_category

from autogtv.console import log
from autogtv.files import atomic
from autogtv.node.addresses import Peer, Tls
from autogtv.node.records import Audit, NodeFolder, now

PAUSE_SECONDS = (1.0, 30.0)
CONNECT_SECONDS = 10

Destination = Peer | Path


class Sender:
    """Each destination is served by a thread of its own, so that a slow one holds up no other."""

    def __init__(
        self, folder: NodeFolder, title: str, destinations: Sequence[Destination], tls: Tls | None
    ) -> None:
        self.folder = folder
        self.title = title
        self.destinations = destinations
        self.context = tls.context(listening=False) if tls else None
        self._lock = threading.Lock()
        self._retries: dict[Destination, tuple[float, float]] = {}

    def send_to(self, place: Destination) -> None:
        due, pause = self._retries.get(place, (0.0, PAUSE_SECONDS[0]))
        if time.monotonic() < due:
            return
        waiting, trouble, unreachable = self.folder.undelivered(), "", False
        newest = {audit.sources[0].series_uid: result for result, audit in waiting.items()}
        for result, audit in waiting.items():
            if audit.superseded or newest[audit.sources[0].series_uid] != result:
                self._update(result, lambda audit: audit.changed(superseded=True))
                continue
            if str(place) in audit.delivered:
                self._update(result, lambda audit: audit)
                continue
            try:
                if not unreachable:
                    self._deliver(self.folder.outgoing(result), audit, place)
                    log.info(f"{audit.job}: sent to {place}.")
                    self._note(result, place, "")
                    continue
            except Exception as error:  # One result that is refused does not hold up the next.
                unreachable = isinstance(error, ConnectionError)
                trouble = f"{place}: {getattr(error, 'strerror', None) or error}"
            self._note(result, place, trouble)
        if trouble and not due:
            log.warning(f"{trouble}; it is tried again.")
        self._retries.pop(place, None)
        if trouble:
            self._retries[place] = time.monotonic() + pause, min(2 * pause, PAUSE_SECONDS[1])

    def _note(self, result: str, place: Destination, trouble: str) -> None:
        def change(audit: Audit) -> Audit:
            if trouble:
                return audit.changed(trouble=audit.trouble | {str(place): trouble})
            others = {name: cause for name, cause in audit.trouble.items() if name != str(place)}
            return audit.changed(delivered=audit.delivered | {str(place): now()}, trouble=others)

        self._update(result, change)

    def _update(self, result: str, change: Callable[[Audit], Audit]) -> None:
        """The file leaves the outbox once nobody waits for it."""
        with self._lock:
            if (before := self.folder.audit(result)) is None:
                return
            if (audit := change(before)) != before:
                audit.save(self.folder.audit_file(result))
            if audit.superseded or all(
                str(place) in audit.delivered for place in self.destinations
            ):
                self.folder.outgoing(result).unlink(missing_ok=True)

    def _deliver(self, path: Path, audit: Audit, place: Destination) -> None:
        """The same file, under the same UID, however often an interruption makes it go."""
        if isinstance(place, Path):
            with atomic(place / f"RS.{audit.instance_uid}.dcm") as partial:
                shutil.copyfile(path, partial)
            return
        entity, dataset = AE(self.title), dcmread(path)
        entity.connection_timeout = entity.acse_timeout = CONNECT_SECONDS
        entity.add_requested_context(RTStructureSetStorage, ImplicitVRLittleEndian)
        tls = (self.context, place.host) if self.context else None
        link = entity.associate(place.host, place.port, ae_title=place.title, tls_args=tls)
        if not link.is_established:
            raise ConnectionError(
                "it refuses the call" if link.is_rejected else "it does not answer"
            )
        try:
            status = link.send_c_store(dataset).get("Status")
        finally:
            link.release()
        if status is None or code_to_category(status) not in ("Success", "Warning"):
            raise OSError("it broke off" if status is None else f"it answers 0x{status:04X}")
