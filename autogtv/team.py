"""The processes that train one fold together. Without torchrun, there is one."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from autogtv.console import log
from autogtv.errors import InputError, TrainingError

# The others wait this long while the first prepares cases or validates. A death is noticed at once.
PATIENCE = timedelta(days=2)
_LOST_PEER = re.compile(r"gloo|nccl|Connection (reset|closed)|Broken pipe", re.IGNORECASE)


@dataclass(frozen=True)
class Team:
    """The first rank leads: it alone writes files."""

    rank: int = 0
    size: int = 1
    control: Any = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def part(self, batch_size: int) -> slice:
        """This rank's samples of each batch."""
        if batch_size < self.size:
            raise InputError(
                f"a batch of {batch_size} cannot be shared among {self.size} processes. Use fewer, "
                "or plan with a recipe that sets a larger batch_size."
            )
        return slice(*(batch_size * rank // self.size for rank in (self.rank, self.rank + 1)))

    def told(self, answer: bool = True) -> bool:
        """Waits for the leader, and returns its answer."""
        if self.size == 1:
            return answer
        message = torch.tensor([int(answer)])
        distributed.broadcast(message, 0, self.control)
        return bool(message.item())

    def total(self, values: Tensor) -> Tensor:
        return values if self.size == 1 else total_over_ranks(values)


ALONE = Team()


def total_over_ranks(values: Tensor) -> Tensor:
    total: Tensor = _Total.apply(values)  # type: ignore[no-untyped-call]
    return total


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.contiguous().clone()
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Any) -> Tensor:
        return _Total.forward(context, gradient)


@contextmanager
def joined(device: torch.device) -> Iterator[tuple[Team, torch.device]]:
    """The team that torchrun started, and this rank's own device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ALONE, device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        if device.index >= torch.cuda.device_count():
            raise InputError(
                f"there are more processes than the {torch.cuda.device_count()} GPU(s)."
            )
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    control, level = distributed.new_group(backend="gloo", timeout=PATIENCE), log.level
    team = Team(distributed.get_rank(), distributed.get_world_size(), control)
    if not team.leads:
        log.setLevel(logging.ERROR)
    try:
        yield team, device
        team.told()
    except RuntimeError as error:
        if not _LOST_PEER.search(str(error)):
            raise
        raise TrainingError(
            "another process of this training has ended. Run the same command again to resume."
        ) from error
    finally:
        log.setLevel(level)
    distributed.destroy_process_group()
