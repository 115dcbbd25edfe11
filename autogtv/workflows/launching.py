"""Starting training in further processes of this machine."""

import queue
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from autogtv.errors import TrainingError

Words = Sequence[str]


def run_on_ranks(count: int, words: Words) -> None:
    """What ``torchrun --standalone --nproc-per-node COUNT -m autogtv WORDS`` does."""
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"]
    _run([*launcher, "-m", "autogtv", *words])


def run_side_by_side(jobs: Sequence[Words], devices: Sequence[str]) -> None:
    """Each job in turn takes the next device that is free."""
    free = queue.SimpleQueue[str]()
    for device in devices:
        free.put(device)

    def work(words: Words) -> None:
        device = free.get()
        try:
            _run(["-m", "autogtv", *words, "--device", device])
        finally:
            free.put(device)

    pool = ThreadPoolExecutor(len(devices))
    try:
        list(pool.map(work, jobs))
    finally:
        pool.shutdown(cancel_futures=True)


def _run(arguments: Words) -> None:
    if subprocess.run([sys.executable, *arguments], check=False).returncode:
        raise TrainingError("training stopped, for the cause above. Run it again to resume.")
