"""``autogtv serve``."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from autogtv.console import log
from autogtv.dicom.writing import check_name
from autogtv.durations import parse_budget
from autogtv.errors import InputError
from autogtv.files import file_digest, locked
from autogtv.machine import GB
from autogtv.node.addresses import Caller, Peer, Tls, check_listening, check_title
from autogtv.node.receiving import listen
from autogtv.node.records import NodeFolder
from autogtv.node.sending import Destination, Sender
from autogtv.node.spool import Spool
from autogtv.node.watching import Watcher
from autogtv.workflows.arguments import as_words
from autogtv.workflows.node_work import Worker
from autogtv.workflows.predictor import Predictor
from autogtv.workspace import Workspace

LOOK_SECONDS, WATCH_SECONDS, TIDY_SECONDS, AFTER_A_FAULT_SECONDS = 0.2, 1.0, 2.0, 5.0
MIN_QUIET_SECONDS = 0.5
# A sender that has only paused may come back within this.
SETTLED_IN_QUIET_PERIODS = 30


def serve(
    model: str | Path,
    *,
    port: int | None = None,
    to: Sequence[str] = (),
    to_folder: str | Path | None = None,
    watch: str | Path | None = None,
    host: str = "127.0.0.1",
    title: str = "AUTOGTV",
    allow: Sequence[str] = (),
    tls_certificate: str | Path | None = None,
    tls_key: str | Path | None = None,
    tls_authority: str | Path | None = None,
    quiet_seconds: float = 10.0,
    keep: str | float = "7d",
    disk_gb: float = 20.0,
    series: Sequence[str] = (),
    device: str | None = None,
    workspace: str | Path | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Runs a DICOM node until ``stop`` is set, or the process is interrupted.

    Scans come to ``port`` or appear in the folder ``watch``. Structure sets go to each
    ``AE@HOST:PORT`` of ``to``, and into ``to_folder``. A patient is contoured once nothing has come
    for ``quiet_seconds``, and deleted after ``keep``.
    """
    to, allow, series = map(as_words, (to, allow, series))
    destinations: list[Destination] = [*map(Peer.parse, to), *map(Path, filter(None, [to_folder]))]
    callers = [Caller.parse(name) for names in allow for name in names.split(",")]
    title, keep_seconds = check_title(title), parse_budget(keep)
    tls = _tls(tls_certificate, tls_key, tls_authority)
    if not destinations or (port is None and not watch):
        raise InputError(
            "give --port or --watch for the scans, and --to or --to-folder for the results."
        )
    if not (quiet_seconds >= MIN_QUIET_SECONDS and disk_gb > 0):
        raise InputError(f"--quiet must be {MIN_QUIET_SECONDS} s or more, and --disk above 0 GB.")
    folder = NodeFolder.of(Workspace.at(workspace).path)
    if watch and (
        not Path(watch).is_dir() or folder.path.resolve().is_relative_to(Path(watch).resolve())
    ):
        raise InputError(f"{watch} must be a folder that does not hold the workspace.")
    if port is not None:
        check_listening(host, callers)
    predictor, path = Predictor(model, device=device), Path(model).expanduser()
    for target in predictor.plan.targets:
        check_name(target.name)
    digest = file_digest(path) if path.is_file() and path.suffix != ".json" else predictor.digest
    worker, stop = (
        Worker(folder, predictor, digest, list(series), quiet_seconds),
        stop or threading.Event(),
    )

    with locked(folder.path, f"another node is running in {folder.path}."), ExitStack() as running:
        folder.path.chmod(0o700)
        spool = Spool(folder, int(disk_gb * GB), SETTLED_IN_QUIET_PERIODS * quiet_seconds)
        sender = Sender(folder, title, destinations, tls)
        chores: list[tuple[Callable[[], None], float]] = [
            (partial(spool.delete_old, keep_seconds), TIDY_SECONDS),
            *((partial(sender.send_to, place), LOOK_SECONDS) for place in destinations),
        ]
        if watch:
            chores.append((Watcher(Path(watch), spool).look, WATCH_SECONDS))
            log.info(f"Watching {watch}")
        if port is not None:
            server = listen(spool, title, host, port, callers, tls)
            running.callback(server.ae.shutdown)
            log.info(
                f"Listening as {title} on {host}:{server.server_address[1]}"
                f"{' with TLS' * bool(tls)}."
            )
        for chore, seconds in chores:
            thread = threading.Thread(target=_repeat, args=(chore, seconds, stop), daemon=True)
            thread.start()
            running.callback(thread.join, AFTER_A_FAULT_SECONDS)
        running.callback(stop.set)
        needs = " and ".join(channel.name for channel in predictor.channels)
        log.info(
            f"Send {needs} for {predictor.name}. Results go to {', '.join(map(str, destinations))}."
        )

        def work() -> None:
            while not stop.is_set() and (name := worker.next_job()):
                worker.work_on(name)

        _repeat(work, LOOK_SECONDS, stop)


def _tls(
    certificate: str | Path | None, key: str | Path | None, authority: str | Path | None
) -> Tls | None:
    if certificate and key:
        return Tls(Path(certificate), Path(key), Path(authority) if authority else None)
    if certificate or key or authority:
        raise InputError("TLS needs both --tls-certificate and --tls-key.")
    return None


def _repeat(chore: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            chore()
        except Exception as error:  # A full disk, say. All is on disk, so the next round goes on.
            log.warning(f"{getattr(error, 'strerror', None) or repr(error)}; trying again.")
            stop.wait(AFTER_A_FAULT_SECONDS)
        stop.wait(seconds)
