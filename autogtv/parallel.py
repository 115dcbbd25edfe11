"""Work on many cases at once. Threads suffice: zlib, numpy and SimpleITK release the lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from autogtv.console import progress
from autogtv.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8


def map_cases(
    work: Callable[[Item], Result], items: Sequence[Item], title: str, most: int = MAX_THREADS
) -> list[Result]:
    """``most`` bounds how many scans are in memory at once."""
    pool = ThreadPoolExecutor(max(1, min(most, usable_cores())))
    results = []
    try:
        with progress(title, len(items)) as advance:
            for result in pool.map(work, items):
                results.append(result)
                advance("")
    finally:
        pool.shutdown(cancel_futures=True)
    return results
