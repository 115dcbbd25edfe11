"""The one training loop."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from autogtv.console import log, progress
from autogtv.devices import explaining_memory, usable_precision
from autogtv.errors import TrainingError
from autogtv.model_folder import FoldFolder
from autogtv.networks.weights import load_into, save_tensors
from autogtv.plan import Plan, Precision
from autogtv.team import ALONE, Team
from autogtv.training.best import BestWeights, Judge
from autogtv.training.checkpoints import remove_checkpoints, restore_checkpoint, save_checkpoint
from autogtv.training.learner import Learner
from autogtv.training.loading import load_batches
from autogtv.training.metrics import MetricsLog
from autogtv.training.resident import sampler_for
from autogtv.training.sampling import CaseSource, PatchSampler

LOG_ROWS = 100
CHECKPOINTS_IN_A_RUN = 15
CHECKPOINT_SECONDS = (1.0, 30.0)


class DivergedError(TrainingError):
    pass


@dataclass(frozen=True)
class Setting:
    """Where and with whom a fold trains. None of it is part of the plan."""

    device: torch.device
    workers: int | None = None
    team: Team = ALONE
    tensorboard: bool = False


def train_fold(
    plan: Plan,
    cases: Sequence[CaseSource],
    fold: FoldFolder,
    setting: Setting,
    judge: Judge | None = None,
    start: Mapping[str, Tensor] | None = None,
) -> float:
    """Trains from the last checkpoint on, else from ``start``, and writes the weights.

    On the CPU the weights depend only on the plan, its seed and the cases. With a ``judge`` and
    the plan's ``keep_best_every``, they are the best that it saw and not the last. Returns the
    seconds that it took.
    """
    device, team = setting.device, setting.team
    sampler, workers = sampler_for(plan, cases, device, setting.workers, team)
    setting = replace(setting, workers=workers)
    best = BestWeights(fold.best_weights, judge) if judge and plan.keep_best_every else None

    def attempt(precision: Precision | None) -> float:
        learner = Learner(plan, device, precision, team)
        if start:
            load_into(learner.model, start, plan.starts_from)
        with closing(MetricsLog(plan, fold.metrics, setting.tensorboard and team.leads)) as metrics:
            _train(learner, sampler, fold, setting, metrics, best)
        return metrics.seconds

    with explaining_memory(device, "plan again with a lower --memory"):
        try:
            return attempt(None)
        except DivergedError as error:
            if usable_precision(plan.precision, device) == "float32":
                raise
            log.warning(f"{error} Trying again from the last checkpoint, in float32.")
    with explaining_memory(device, "plan with a lower --memory: float32 needs more than planned"):
        return attempt("float32")


def _train(
    learner: Learner,
    sampler: PatchSampler,
    fold: FoldFolder,
    setting: Setting,
    metrics: MetricsLog,
    best: BestWeights | None,
) -> None:
    plan, team = learner.plan, setting.team
    # The leader goes first, since it removes a checkpoint that is damaged.
    first = restore_checkpoint(fold.path, learner, metrics) if team.leads else 0
    team.told()
    first = first if team.leads else restore_checkpoint(fold.path, learner, metrics)
    if first:
        log.info(f"Resuming at step {first} of {plan.steps}.")
    log_every = math.ceil(plan.steps / LOG_ROWS)
    pause = float(np.clip(plan.estimate.budget_seconds / CHECKPOINTS_IN_A_RUN, *CHECKPOINT_SECONDS))
    saved_at, note = metrics.seconds, ""
    with (
        closing(load_batches(sampler, first, setting.workers or 0)) as batches,
        progress("training", plan.steps, first) as advance,
    ):
        for done, batch in enumerate(batches, first + 1):
            measures, last = learner.learn(batch, done - 1), done == plan.steps
            judged = bool(best) and (last or done % (plan.keep_best_every or 1) == 0)
            logged = last or judged or done % log_every == 0
            # At the same steps on every rank, so that all of them stop together.
            if logged and not _is_finite(learner):
                raise DivergedError(
                    f"the loss turned NaN by step {done}. The usual cause is too high a "
                    "learning_rate in the plan, or extreme values in a channel that is not "
                    "normalised."
                )
            if team.leads:
                metrics.add(measures)
                score = best.offer(learner.model) if best and judged else None
                if logged:
                    note = f"loss {metrics.write_row(done, learner.learning_rate, score):.3f}"
                if metrics.seconds - saved_at >= pause and _is_finite(learner):
                    save_checkpoint(fold.path, learner, done, metrics)
                    saved_at = metrics.seconds
            advance(note)
    if team.leads:
        weights = best.weights() if best else learner.model.state_dict()
        save_tensors(fold.weights, weights, plan=plan.digest)
        fold.best_weights.unlink(missing_ok=True)
        remove_checkpoints(fold.path)


def _is_finite(learner: Learner) -> bool:
    return bool(
        torch.stack([w.isfinite().all() for w in learner.model.state_dict().values()]).all()
    )
