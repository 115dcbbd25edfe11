"""Answering C-ECHO and C-STORE."""

import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydicom import uid
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from autogtv.console import log
from autogtv.errors import InputError
from autogtv.node.addresses import Caller, Tls, without_delay
from autogtv.node.spool import Spool

STORED, NO_ROOM, NOT_UNDERSTOOD = 0x0000, 0xA700, 0xC000
CALLER_NOT_KNOWN = 0x01, 0x01, 0x03
MOST_ASSOCIATIONS = 32
PDU_BYTES = 2**17
HANDSHAKE_SECONDS = 10
# Only those that lose nothing, so that no sender compresses a scan with loss on our account.
SYNTAXES = [
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian),
    *(
        uid.JPEGLosslessSV1,
        uid.JPEGLossless,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
        uid.RLELossless,
    ),
]


def listen(
    spool: Spool, title: str, host: str, port: int, callers: Sequence[Caller], tls: Tls | None
) -> Any:
    """Starts the server's threads, and returns it."""

    def on_open(event: Any) -> None:
        connection = event.assoc.dul.socket.socket
        without_delay(connection)
        if tls:
            _shake_hands(connection)

    def on_request(event: Event) -> None:
        requestor = event.assoc.requestor
        calling, address = (
            str(getattr(requestor.primitive, "calling_ae_title", "")),
            str(requestor.address),
        )
        if callers and not any(caller.matches(calling, address) for caller in callers):
            event.assoc.acse.send_reject(*CALLER_NOT_KNOWN)
            event.assoc.kill()  # Waits until the answer is out.
            log.warning(f"refused {calling!r} at {address}: it is not in --allow.")

    def on_store(event: Event) -> int:
        try:
            spool.store(event.encoded_dataset())
        except InputError:
            log.warning("refused an image that cannot be read, or that lacks its UIDs.")
            return NOT_UNDERSTOOD
        except OSError as error:
            log.warning(f"refused an image: {error.strerror}.")
            return NO_ROOM
        return STORED

    _config.LOG_HANDLER_LEVEL = "none"  # Its own log would quote what callers send.
    entity = AE(title)
    entity.require_called_aet = True
    entity.maximum_associations, entity.maximum_pdu_size = MOST_ASSOCIATIONS, PDU_BYTES
    for kind in (Verification, *(c.abstract_syntax for c in AllStoragePresentationContexts)):
        entity.add_supported_context(str(kind), SYNTAXES)
    handlers: list[Any] = [
        (evt.EVT_CONN_OPEN, on_open),
        (evt.EVT_REQUESTED, on_request),
        (evt.EVT_C_STORE, on_store),
    ]
    context: Any = _LateHandshake(tls.context(listening=True)) if tls else None
    try:
        return entity.start_server((host, port), False, context, handlers)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error}. Give another --port."
        ) from error


@dataclass(frozen=True)
class _LateHandshake:
    """pynetdicom would shake hands in the thread that accepts, where one idle caller stops all."""

    context: ssl.SSLContext

    def wrap_socket(self, connection: socket.socket, server_side: bool) -> ssl.SSLSocket:
        return self.context.wrap_socket(connection, server_side, do_handshake_on_connect=False)


def _shake_hands(connection: ssl.SSLSocket) -> None:
    patience = connection.gettimeout()
    try:
        connection.settimeout(HANDSHAKE_SECONDS)
        connection.do_handshake()
        connection.settimeout(patience)
    except OSError:
        log.warning("refused a caller whose TLS handshake failed.")
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
