"""The log of a training run: one JSON object a line."""

import json
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from autogtv.files import write_text
from autogtv.plan import Plan


class MetricsLog:
    """Sums stay on the device until a row is written, so that a step never waits for it."""

    def __init__(self, plan: Plan, path: Path, tensorboard: bool = False) -> None:
        self._board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter  # An extra.

            self._board = SummaryWriter(str(path.with_name("tensorboard")), flush_secs=30)
        self.path = path
        self.names = [target.name for target in plan.targets]
        self.rows: list[dict[str, Any]] = []
        self._started = time.monotonic()
        self._pending: list[Tensor] = []

    @property
    def seconds(self) -> float:
        """Training time, with that of earlier runs of this fold."""
        return time.monotonic() - self._started

    def resume(self, rows: list[dict[str, Any]], seconds: float) -> None:
        self.rows = rows
        self._started = time.monotonic() - seconds

    def add(self, loss_and_dice: Tensor) -> None:
        self._pending.append(loss_and_dice)

    def write_row(self, step: int, learning_rate: float, validation_dice: float | None) -> float:
        """Logs the mean since the last row, and returns its loss."""
        loss, *dice = torch.stack(self._pending).mean(dim=0).tolist()
        self._pending = []
        self.rows.append(
            {
                "step": step,
                "seconds": round(self.seconds, 2),
                "learning_rate": round(learning_rate, 8),
                "loss": round(loss, 5),
                "soft_dice": {n: round(d, 4) for n, d in zip(self.names, dice, strict=True)},
                **({} if validation_dice is None else {"validation_dice": validation_dice}),
            }
        )
        write_text(self.path, "".join(json.dumps(row) + "\n" for row in self.rows))
        if self._board:
            scalars = {
                "loss": loss,
                "learning_rate": learning_rate,
                "validation_dice": validation_dice,
            }
            scalars |= {f"soft_dice/{name}": d for name, d in zip(self.names, dice, strict=True)}
            for name, value in scalars.items():
                if value is not None:
                    self._board.add_scalar(name, value, step)
        return float(loss)

    def close(self) -> None:
        if self._board:
            self._board.close()
