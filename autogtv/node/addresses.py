"""Who may call a node, where it sends, and TLS."""

import re
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

from autogtv.errors import InputError


def check_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise InputError(f"{title!r} is no AE title: give 1 to 16 ASCII characters.")
    return title.strip()


@dataclass(frozen=True)
class Peer:
    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Peer":
        found = re.fullmatch(r"(.+)@\[?([^@\]\s]+)\]?:(\d{1,5})", text.strip())
        if not found or not 0 < int(found[3]) < 2**16:
            raise InputError(f"{text!r} is no destination. Give AE@HOST:PORT.")
        return cls(check_title(found[1]), found[2], int(found[3]))

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class Caller:
    """What is left out, anyone matches."""

    title: str | None
    network: IPv4Network | IPv6Network | None

    @classmethod
    def parse(cls, text: str) -> "Caller":
        title, sign, address = text.strip().rpartition("@")
        try:
            return cls(check_title(title) if sign else None, ip_network(address, strict=False))
        except ValueError as error:
            if sign or re.fullmatch(r"[\d./]+|.*[.:].*", address):
                raise InputError(
                    f"{text!r} is no caller. Give AE, IP, AE@IP or AE@IP/BITS."
                ) from error
            return cls(check_title(address), None)

    def matches(self, title: str, address: str) -> bool:
        place = ip_address(address)
        place = getattr(place, "ipv4_mapped", None) or place
        return self.title in (None, title.strip()) and (
            self.network is None or place in self.network
        )


def check_listening(host: str, callers: Sequence[Caller]) -> None:
    try:
        is_local = ip_address(host).is_loopback
    except ValueError:
        is_local = host == "localhost"
    if not (is_local or callers):
        raise InputError(
            f"other machines can reach {host!r}. Name those that may call with --allow."
        )


@dataclass(frozen=True)
class Tls:
    """With an ``authority``, callers must show a certificate that it signed."""

    certificate: Path
    key: Path
    authority: Path | None

    def context(self, *, listening: bool) -> ssl.SSLContext:
        purpose = ssl.Purpose.CLIENT_AUTH if listening else ssl.Purpose.SERVER_AUTH
        try:
            context = ssl.create_default_context(purpose, cafile=self.authority)
            context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            raise InputError(
                f"the TLS certificate, key or authority cannot be used: {error}."
            ) from error
        if self.authority:
            context.verify_mode = ssl.CERT_REQUIRED
        return context


def without_delay(connection: socket.socket) -> None:
    """Or each short answer waits 40 ms for an acknowledgement."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
