"""What this process may use of the machine."""

import os
from pathlib import Path

import psutil

GB = 2**30

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def main_memory_gb() -> float:
    """The machine's memory, or a container's limit if that is lower."""
    limits = [Path(name).read_text().strip() for name in _CONTAINER_LIMITS if Path(name).exists()]
    return min([psutil.virtual_memory().total, *(int(n) for n in limits if n.isdigit())]) / GB
