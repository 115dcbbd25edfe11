"""The one training loop."""

import math
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch

from autogtv.console import log, progress
from autogtv.errors import TrainingError
from autogtv.model_folder import FoldFolder
from autogtv.networks.weights import save_tensors
from autogtv.plan import Plan
from autogtv.training.checkpoints import remove_checkpoints, restore_checkpoint, save_checkpoint
from autogtv.training.learner import Learner
from autogtv.training.loading import default_workers, load_batches
from autogtv.training.metrics import MetricsLog
from autogtv.training.sampling import CaseSource, PatchSampler

LOG_ROWS = 100
CHECKPOINTS_IN_A_RUN = 15
CHECKPOINT_SECONDS = (1.0, 30.0)


class DivergedError(TrainingError):
    pass


def train_fold(
    plan: Plan,
    cases: Sequence[CaseSource],
    fold: FoldFolder,
    device: torch.device,
    workers: int | None = None,
) -> float:
    """Trains from the last checkpoint on and writes the weights. Returns the seconds it took.

    On the CPU the weights depend only on the plan, its seed and the cases.
    """
    sampler = PatchSampler(plan, cases)
    workers = default_workers(device) if workers is None else workers
    try:
        learner = Learner(plan, device)
        try:
            return _train(learner, sampler, fold, workers)
        except DivergedError as error:
            if learner.precision == "float32":
                raise
            log.warning(f"{error} Trying again from the last checkpoint, in float32.")
        return _train(Learner(plan, device, "float32"), sampler, fold, workers)
    except torch.OutOfMemoryError as error:
        raise TrainingError(
            f"{device} ran out of memory. Close other programs that use it and train again to "
            "resume, or plan again with a lower --memory."
        ) from error


def _train(learner: Learner, sampler: PatchSampler, fold: FoldFolder, workers: int) -> float:
    plan = learner.plan
    metrics = MetricsLog(plan, fold.metrics)
    first = restore_checkpoint(fold.path, learner, metrics)
    if first:
        log.info(f"Resuming at step {first} of {plan.steps}.")
    log_every = math.ceil(plan.steps / LOG_ROWS)
    pause = float(np.clip(plan.estimate.budget_seconds / CHECKPOINTS_IN_A_RUN, *CHECKPOINT_SECONDS))
    saved_at, note = metrics.seconds, ""
    with (
        closing(load_batches(sampler, first, workers)) as batches,
        progress("training", plan.steps, first) as advance,
    ):
        for done, batch in enumerate(batches, first + 1):
            metrics.add(learner.learn(batch, done - 1))
            if done % log_every == 0 or done == plan.steps:
                note = f"loss {metrics.write_row(done, learner.learning_rate):.3f}"
                _check_finite(learner, done)
            if metrics.seconds - saved_at >= pause:
                _check_finite(learner, done)
                save_checkpoint(fold.path, learner, done, metrics)
                saved_at = metrics.seconds
            advance(note)
    save_tensors(fold.weights, learner.model.state_dict(), plan=plan.digest)
    remove_checkpoints(fold.path)
    return metrics.seconds


def _check_finite(learner: Learner, step: int) -> None:
    if not torch.stack([w.isfinite().all() for w in learner.model.state_dict().values()]).all():
        raise DivergedError(
            f"the loss turned NaN by step {step}. The usual cause is too high a learning_rate "
            "in the plan, or extreme values in a channel that is not normalised."
        )
