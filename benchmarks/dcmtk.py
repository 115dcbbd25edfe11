"""DCMTK's programs and a node, as processes on loopback. The tests use this too."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

# pynetdicom installs programs of the same names beside Python.
_ELSEWHERE = [p for p in os.get_exec_path() if Path(p) != Path(sys.executable).parent]
ENVIRONMENT = {"TCP_NODELAY": "1"}


def program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join(_ELSEWHERE))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def start(name: str, *words: object) -> subprocess.Popen:
    line, quiet = [program(name), *map(str, words)], subprocess.DEVNULL
    return subprocess.Popen(line, env=os.environ | ENVIRONMENT, stdout=quiet, stderr=quiet)


def send(port: int, *paths: object, options: tuple = ()) -> subprocess.Popen:
    words = "-aec", "AUTOGTV", "--scan-directories", "--recurse", "--required", *options
    return start("storescu", *words, "127.0.0.1", port, *paths)


def receive(port: int, folder: Path, *options: object) -> subprocess.Popen:
    """Each arrival gets a file of its own, so that one that comes twice shows."""
    folder.mkdir(exist_ok=True)
    return start("storescp", "--unique-filenames", "--output-directory", folder, *options, port)


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.02)


def start_node(*words: object, log: Path = Path("node.log")) -> tuple[subprocess.Popen, int]:
    """The process, once it listens, and its port."""
    line = [sys.executable, "-m", "autogtv", "serve", "--port", "0", *map(str, words)]
    with log.open("a") as file:
        skipped = file.tell()
        process = subprocess.Popen(line, stdout=file, stderr=file)
    wait_until(lambda: b"Results go to" in log.read_bytes()[skipped:] or process.poll())
    found = re.search(r"Listening as \S+ on \S+:(\d+)", log.read_bytes()[skipped:].decode())
    if not found:
        raise RuntimeError(log.read_text())
    return process, int(found[1])
