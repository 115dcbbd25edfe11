"""The one training loop."""

import math
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch

from autogtv.console import log, progress
from autogtv.devices import explaining_memory, usable_precision
from autogtv.errors import TrainingError
from autogtv.model_folder import FoldFolder
from autogtv.networks.weights import save_tensors
from autogtv.plan import Plan
from autogtv.training.best import BestWeights, Judge
from autogtv.training.checkpoints import remove_checkpoints, restore_checkpoint, save_checkpoint
from autogtv.training.learner import Learner
from autogtv.training.loading import load_batches, usable_workers
from autogtv.training.metrics import MetricsLog
from autogtv.training.resident import ResidentCases, fits_on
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
    judge: Judge | None = None,
) -> float:
    """Trains from the last checkpoint on and writes the weights. Returns the seconds it took.

    On the CPU the weights depend only on the plan, its seed and the cases. With a ``judge`` and
    the plan's ``keep_best_every``, they are the best that it saw and not the last.
    """
    resident = (
        ResidentCases(plan, cases, device) if not workers and fits_on(device, plan, cases) else None
    )
    sampler = PatchSampler(plan, cases, resident.cut if resident else None)
    workers = 0 if resident else usable_workers(device, workers)
    best = BestWeights(fold.best_weights, judge) if judge and plan.keep_best_every else None
    with explaining_memory(device, "plan again with a lower --memory"):
        try:
            return _train(Learner(plan, device), sampler, fold, workers, best)
        except DivergedError as error:
            if usable_precision(plan.precision, device) == "float32":
                raise
            log.warning(f"{error} Trying again from the last checkpoint, in float32.")
    with explaining_memory(device, "plan with a lower --memory: float32 needs more than planned"):
        return _train(Learner(plan, device, "float32"), sampler, fold, workers, best)


def _train(
    learner: Learner,
    sampler: PatchSampler,
    fold: FoldFolder,
    workers: int,
    best: BestWeights | None,
) -> float:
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
            last, score = done == plan.steps, None
            if best and (last or done % (plan.keep_best_every or 1) == 0):
                _check_finite(learner, done)
                score = best.offer(learner.model)
            if last or done % log_every == 0 or score is not None:
                note = f"loss {metrics.write_row(done, learner.learning_rate, score):.3f}"
                _check_finite(learner, done)
            if metrics.seconds - saved_at >= pause:
                _check_finite(learner, done)
                save_checkpoint(fold.path, learner, done, metrics)
                saved_at = metrics.seconds
            advance(note)
    weights = best.weights() if best else learner.model.state_dict()
    save_tensors(fold.weights, weights, plan=plan.digest)
    fold.best_weights.unlink(missing_ok=True)
    remove_checkpoints(fold.path)
    return metrics.seconds


def _check_finite(learner: Learner, step: int) -> None:
    if not torch.stack([w.isfinite().all() for w in learner.model.state_dict().values()]).all():
        raise DivergedError(
            f"the loss turned NaN by step {step}. The usual cause is too high a learning_rate "
            "in the plan, or extreme values in a channel that is not normalised."
        )
