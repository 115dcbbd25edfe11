"""The weights that have scored best on validation so far."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from torch import Tensor, nn

from autogtv.networks.weights import DamagedFileError, load_tensors, save_tensors

Judge = Callable[[nn.Module], float]
"""A model's score on the validation cases; higher is better."""


class BestWeights:
    """Kept in a file, so that they outlive an interruption."""

    def __init__(self, path: Path, judge: Judge) -> None:
        self.path = path
        self.judge = judge
        self.score = float("-inf")
        with suppress(FileNotFoundError, DamagedFileError):
            self.score = load_tensors(path)[1]["score"]

    def offer(self, model: nn.Module) -> float:
        score = self.judge(model)
        model.train()
        if score >= self.score:
            save_tensors(self.path, model.state_dict(), score=score)
            self.score = score
        return score

    def weights(self) -> dict[str, Tensor]:
        return load_tensors(self.path)[0]
