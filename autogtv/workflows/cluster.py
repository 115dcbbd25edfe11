"""``--slurm``: folds and prediction shards as jobs, through submitit."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

from autogtv.console import log
from autogtv.errors import InputError
from autogtv.extras import require_extra
from autogtv.machine import usable_cores
from autogtv.team import ALONE
from autogtv.workflows.models import find_model
from autogtv.workflows.prediction import predict
from autogtv.workflows.projects import current_data, open_project
from autogtv.workflows.starting import derived_plan
from autogtv.workflows.training import choose_folds, train
from autogtv.workspace import Workspace

SPARE_TIME, SPARE_MINUTES, PREDICTION_MINUTES = 1.5, 10, 120
CORES_BESIDE_A_GPU = 8
MOST_TIMEOUTS = 20


@dataclass(frozen=True)
class Resumable:
    """Our commands go on where they stopped, so a pre-empted job is just run again."""

    work: Callable[[], object]

    def __call__(self) -> None:
        logging.basicConfig(stream=sys.stdout, format="%(message)s")
        log.setLevel(logging.INFO)
        self.work()

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def submit_training(
    configuration: str,
    fold: int | str | None = None,
    *,
    slurm_options: Sequence[str] = (),
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
    **options: Any,
) -> list[Any]:
    """One job for each fold. Returns submitit's jobs at once. ``options`` are those of ``train``.

    ``slurm_options`` are sbatch's, such as ``"partition=gpu"``.
    """
    space = Workspace.at(os.path.abspath(Workspace.at(workspace).path))
    project = open_project(space, dataset)
    starts = {name: options.pop(name, None) for name in ("extend", "pretrained")}
    plan = derived_plan(space, project, project.load_plan(configuration), fold, ALONE, **starts)
    folds = choose_folds(project, plan, fold, current_data(project)[1])
    options |= {"dataset": project.name, "workspace": space.path}
    works = [partial(train, plan.name, name, **options) for name in folds]
    minutes = ceil(plan.estimate.fold_seconds / 60 * SPARE_TIME) + SPARE_MINUTES
    jobs = _submit(
        works,
        space,
        options.get("device") or plan.device,
        minutes,
        slurm_options,
        options.get("gpus", 1),
    )
    log.info(f"Next: {space.command('status', project=project)}")
    return jobs


def submit_prediction(
    *, shards: int = 1, slurm_options: Sequence[str] = (), **options: Any
) -> list[Any]:
    """One job for each shard. ``options`` are those of ``predict``."""
    if not options.get("model"):  # Chosen now, so that every shard has the same one.
        place = {name: options.get(name) for name in ("dataset", "workspace")}
        options["model"] = find_model(options.pop("configuration", None), **place)
    options.pop("shard", None)
    works = [partial(predict, shards=shards, shard=shard, **options) for shard in range(shards)]
    space = Workspace.at(options.get("workspace"))
    return _submit(works, space, options.get("device") or "cpu", PREDICTION_MINUTES, slurm_options)


def _submit(
    works: Sequence[Callable[[], object]],
    space: Workspace,
    device: str,
    minutes: int,
    options: Sequence[str],
    gpus: int = 1,
) -> list[Any]:
    require_extra("slurm")
    import submitit

    if not works:
        raise InputError("--shards must be 1 or more.")
    if submitit.SlurmExecutor.affinity() < 0:
        raise InputError("--slurm needs Slurm's sbatch and srun, which this machine lacks.")
    on_gpu = device.startswith("cuda")
    settings: dict[str, Any] = {"job-name": "autogtv", "time": minutes, "requeue": True}
    settings["cpus-per-task"] = CORES_BESIDE_A_GPU * gpus if on_gpu else usable_cores()
    settings |= {"gpus-per-node": gpus} if on_gpu else {}
    for option in options:
        name, sign, value = option.lstrip("-").partition("=")
        settings[name] = value if sign else True
    if not str(limit := settings.pop("time")).isdecimal():
        raise InputError("give Slurm's time in minutes, such as time=240.")
    folder = space.path / "slurm"
    executor = submitit.SlurmExecutor(folder, max_num_timeout=MOST_TIMEOUTS)
    executor.update_parameters(time=int(limit), additional_parameters=settings)
    try:
        jobs = [executor.submit(Resumable(work)) for work in works]
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the job: {error}") from error
    log.info(f"Submitted job {', '.join(job.job_id for job in jobs)}. Their logs are in {folder}")
    return jobs
