"""Running the installed command line, and measuring it from outside."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float


def autogtv(*words: object) -> Measured:
    """Wall time with start-up, and peak resident memory. Linux only."""
    print("$ autogtv", *words, flush=True)
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "autogtv", *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"autogtv {words[0]} failed")
    measured = Measured(time.monotonic() - started, usage.ru_maxrss / 2**20)
    print(f"measured: {words[0]} {measured.seconds:.1f} s, {measured.peak_gb:.2f} GB\n", flush=True)
    return measured
