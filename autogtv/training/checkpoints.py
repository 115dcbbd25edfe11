"""The last two checkpoints of a fold, so that a damaged one costs only a little time."""

from pathlib import Path

from autogtv.console import log
from autogtv.errors import InputError
from autogtv.networks.weights import DamagedFileError, load_tensors, save_tensors
from autogtv.training.learner import Learner
from autogtv.training.metrics import MetricsLog

KEPT = 2


def save_checkpoint(folder: Path, learner: Learner, step: int, metrics: MetricsLog) -> None:
    path = folder / f"checkpoint_{step:09}.safetensors"
    notes = {"step": step, "seconds": metrics.seconds, "plan": learner.plan.digest}
    save_tensors(path, learner.state(), **notes, metrics=metrics.rows)
    for old in _checkpoints(folder)[KEPT:]:
        old.unlink()


def restore_checkpoint(folder: Path, learner: Learner, metrics: MetricsLog) -> int:
    """The step to go on from."""
    for path in _checkpoints(folder):
        try:
            tensors, notes = load_tensors(path)
        except DamagedFileError as error:
            log.warning(f"{error} Going back to before it.")
            path.unlink()
            continue
        if notes["plan"] != learner.plan.digest:
            raise InputError(f"{path} belongs to another plan. Move it away to train this one.")
        learner.restore(tensors)
        metrics.resume(notes["metrics"], notes["seconds"])
        return int(notes["step"])
    return 0


def remove_checkpoints(folder: Path) -> None:
    for path in (*_checkpoints(folder), *folder.glob(".partial-*")):
        path.unlink()


def _checkpoints(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoint_*.safetensors"), reverse=True)
