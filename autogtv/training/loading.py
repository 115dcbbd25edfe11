"""Batches in step order, drawn ahead in worker processes where there are cores to spare."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator

import torch
from batchgenerators.dataloading.data_loader import SlimDataLoaderBase
from batchgenerators.dataloading.multi_threaded_augmenter import MultiThreadedAugmenter
from batchgenerators.dataloading.single_threaded_augmenter import SingleThreadedAugmenter

from autogtv.errors import TrainingError
from autogtv.machine import usable_cores
from autogtv.training.sampling import Batch, PatchSampler

MAX_WORKERS = 6
CORES_PER_WORKER_ON_CPU = 8


def usable_workers(device: torch.device, wanted: int | None = None) -> int:
    method = multiprocessing.get_start_method(allow_none=True)
    # A spawned worker would run the user's script again, unless it has a main guard.
    if (method or multiprocessing.get_all_start_methods()[0]) != "fork":
        return 0
    cores = usable_cores()
    spare = cores // CORES_PER_WORKER_ON_CPU if device.type == "cpu" else cores - 1
    return min(spare, MAX_WORKERS) if wanted is None else wanted


def load_batches(sampler: PatchSampler, first: int, workers: int) -> Generator[Batch, None, None]:
    """The same batches for any number of workers. Close the generator to end them."""
    loader = _StepLoader(sampler, first, max(workers, 1))
    source = (
        MultiThreadedAugmenter(loader, None, workers, wait_time=0.005)
        if workers
        else SingleThreadedAugmenter(loader, None)
    )
    try:
        for _ in range(first, sampler.plan.steps):
            try:
                drawn = next(source)
            except RuntimeError as error:
                raise TrainingError(
                    "a loader process was ended from outside, most often for lack of memory. "
                    "Train again to resume, with --workers 0 if it happens again."
                ) from error
            if isinstance(drawn, Exception):
                raise TrainingError(f"a training patch could not be read: {drawn}") from drawn
            yield drawn
    finally:
        if workers:
            source._finish(timeout=2)


class _StepLoader(SlimDataLoaderBase):  # type: ignore[misc]
    """Worker k of n draws steps k, k + n and so on; batchgenerators collects them in turn."""

    def __init__(self, sampler: PatchSampler, first: int, workers: int) -> None:
        super().__init__(None, sampler.plan.batch_size, workers)
        self.sampler = sampler
        self.next_round = first

    def set_thread_id(self, thread_id: int) -> None:
        """Runs first in each worker."""
        super().set_thread_id(thread_id)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_exit_with_parent, daemon=True).start()

    def generate_train_batch(self) -> Batch | Exception:
        step = self.next_round + self.thread_id
        self.next_round += self.number_of_threads_in_multithreaded
        try:
            return self.sampler.draw(step)
        except Exception as error:  # Passed on as a result, or batchgenerators would hide it.
            return error


def _exit_with_parent() -> None:
    """An orphaned worker would live on, and hold the fold's lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
