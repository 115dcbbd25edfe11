"""What nnU-Net's commands do not offer: nnunet_parts.py PART DATASET DEVICE [ARGUMENT]

step: seconds of a training step and a forward pass, as JSON in the file ARGUMENT.
model: a model folder with untrained weights, which take as long to run as trained ones.
train: fold 0 with its schedule cut to ARGUMENT seconds, and its validation.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from math import ceil
from pathlib import Path
from statistics import median

import torch
from nnunetv2.run.run_training import get_trainer_from_args

REPEATS = {"cpu": 1, "cuda": 40}
RUNS, EPOCHS = 3, 5
LOADED_RUNS = 13  # Two of its epochs: a loader's pace is uneven.


def seconds_of(work: Callable[[], object], device: str, runs: int = RUNS) -> float:
    """The first run warms up."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        for _ in range(REPEATS[device]):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - started) / REPEATS[device])
    return median(times[1:])


def main(part: str, dataset: str, device: str, argument: str = "") -> None:
    torch.set_num_threads(len(os.sched_getaffinity(0)) if device == "cpu" else 1)
    torch.backends.cudnn.benchmark = True
    trainer = get_trainer_from_args(dataset, "3d_fullres", 0, device=torch.device(device))
    trainer.on_train_start()
    if part == "model":
        trainer.on_train_end()
        return
    trainer.on_train_epoch_start()
    batch = next(trainer.dataloader_train)
    found = {}
    if device == "cuda":
        found["loaded_step"] = seconds_of(
            lambda: trainer.train_step(next(trainer.dataloader_train)), device, LOADED_RUNS
        )
    for loader in (trainer.dataloader_train, trainer.dataloader_val):
        loader._finish()  # Or their workers would take cores from the step.
    found["step"] = seconds_of(lambda: trainer.train_step(batch), device)
    if part == "step":
        trainer.set_deep_supervision_enabled(False)
        network, patch = trainer.network.eval(), batch["data"][:1].to(device)
        with torch.inference_mode(), torch.autocast("cuda", enabled=device == "cuda"):
            found["forward"] = seconds_of(lambda: network(patch), device)
        Path(argument).write_text(json.dumps(found))
        return
    step = found.get("loaded_step", found["step"])
    steps = max(1, round(float(argument) / step))
    trainer = get_trainer_from_args(dataset, "3d_fullres", 0, device=torch.device(device))
    # Its rate falls from epoch to epoch, and each also costs a validation step.
    trainer.num_epochs = min(steps, EPOCHS)
    trainer.num_iterations_per_epoch = ceil(steps / trainer.num_epochs)
    seconds = step * trainer.num_epochs * trainer.num_iterations_per_epoch
    Path(trainer.output_folder, "time.json").write_text(
        json.dumps({"step": step, "seconds": seconds})
    )
    trainer.num_val_iterations_per_epoch = 1
    trainer.run_training()
    trainer.perform_actual_validation()


if __name__ == "__main__":
    main(*sys.argv[1:])
