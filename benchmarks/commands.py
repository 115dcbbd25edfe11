"""Running a command, and measuring it from outside. Linux only."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.25
NEW_PEAK = 1.03
LOG = Path("commands.log")


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_gb:.2f} GB"


def measure(*words: object, env: Mapping[str, str] | None = None, quiet: bool = False) -> Measured:
    """Wall time with start-up, and peak memory of the process and its workers together.

    Pages that workers share count once. A child's peak starts from its parent's, so call this from
    a process that holds little.
    """
    started, together, ended = time.monotonic(), 0, threading.Event()
    log = LOG.open("a") if quiet else None
    process = subprocess.Popen(
        [*map(str, words)],
        env={**os.environ, **(env or {})},
        stdout=log,
        stderr=log,
    )

    def watch() -> None:
        nonlocal together
        highest = 0
        while not ended.wait(SAMPLE_SECONDS):
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                family = root, *root.children(recursive=True)
                resident = sum(p.memory_info().rss for p in family)
                # Only at a new peak: counting shared pages takes a core from what is measured.
                if len(family) > 1 and resident > NEW_PEAK * highest:
                    together = max(together, sum(p.memory_full_info().pss for p in family))
                    highest = resident

    threading.Thread(target=watch).start()
    _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    if log:
        log.close()
    if status:
        sys.exit(f"failed: {' '.join(map(str, words))}" + f"; see {LOG}" * quiet)
    return Measured(time.monotonic() - started, max(usage.ru_maxrss * 1024, together) / 2**30)


def autogtv(*words: object, quiet: bool = False) -> Measured:
    if not quiet:
        print("$ autogtv", *words, flush=True)
    measured = measure(sys.executable, "-m", "autogtv", *words, quiet=quiet)
    if not quiet:
        print(f"measured: {words[0]} {measured}\n", flush=True)
    return measured


def compare(stage: str, ours: Measured, theirs: Measured) -> None:
    print(
        f"{stage}: autogtv {ours}; peer {theirs}; {theirs.seconds / ours.seconds:.1f} times "
        f"faster, at {ours.peak_gb / theirs.peak_gb:.2f} of the memory",
        flush=True,
    )
