"""A trained model on disk: its plan, and a folder for each fold. It needs nothing else."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from autogtv.documents import Document
from autogtv.files import locked
from autogtv.plan import Inference

ALL_CASES = "all"
"""The fold that trains on every case, and so has none to validate on."""


class Validation(Document):
    """Dice for each case and target. None where both contours are empty, and Dice undefined."""

    dice: dict[str, dict[str, float | None]]
    inference: Inference = Inference()

    def target_means(self) -> dict[str, float | None]:
        targets = next(iter(self.dice.values()), {})
        return {name: _mean([case[name] for case in self.dice.values()]) for name in targets}

    @property
    def mean(self) -> float | None:
        return _mean(list(self.target_means().values()))


@dataclass(frozen=True)
class FoldFolder:
    path: Path

    @property
    def weights(self) -> Path:
        """Exists only once training has finished."""
        return self.path / "weights.safetensors"

    @property
    def coarse(self) -> "FoldFolder":
        """A cascade's first stage."""
        return FoldFolder(self.path / "coarse")

    @property
    def best_weights(self) -> Path:
        return self.path / "best.safetensors"

    def probabilities(self, case: str) -> Path:
        return self.path / "probabilities" / f"{case}.npz"

    def log_rows(self) -> list[dict[str, Any]]:
        lines = self.metrics.read_text().splitlines() if self.metrics.exists() else []
        return [json.loads(line) for line in lines]

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def predictions(self) -> Path:
        return self.path / "validation"

    @property
    def scores(self) -> Path:
        return self.path / "validation.json"

    def validation(self) -> Validation | None:
        return Validation.load(self.scores) if self.scores.exists() else None

    def is_validated(self, inference: Inference) -> bool:
        found = self.validation()
        return found is not None and found.inference == inference

    def locked(self) -> AbstractContextManager[None]:
        busy = f"another process is already training {self.path}."
        return locked(self.path, f"{busy} Wait for it, or train another fold.")


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def plan_file(self) -> Path:
        return self.path / "plan.json"

    def fold(self, name: int | str) -> FoldFolder:
        return FoldFolder(self.path / f"fold_{name}")

    def started_folds(self) -> list[str]:
        return sorted(path.name.removeprefix("fold_") for path in self.path.glob("fold_*"))

    def finished_folds(self) -> list[str]:
        return [name for name in self.started_folds() if self.fold(name).weights.exists()]

    def validated_cases(self) -> dict[str, FoldFolder]:
        """For each case with an out-of-fold prediction, the fold that made it."""
        folds = [self.fold(name) for name in self.finished_folds()]
        return {case: fold for fold in folds if (found := fold.validation()) for case in found.dice}

    def validation(self) -> Validation:
        """The out-of-fold scores of all finished folds."""
        found = (self.fold(name).validation() for name in self.finished_folds())
        return Validation(dice={k: v for scores in found if scores for k, v in scores.dice.items()})


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
