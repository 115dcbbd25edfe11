"""Our training step and forward pass under a stored plan: python steps.py PLAN DEVICE OUT.json

It needs torch and numpy, and no SimpleITK.
"""

import json
import sys
import time
from collections.abc import Callable
from itertools import count
from math import prod
from pathlib import Path
from statistics import median

import numpy as np
import torch

from autogtv.devices import synchronize
from autogtv.geometry import Box, Boxed
from autogtv.inference.views import Views
from autogtv.networks.cost import count_cost
from autogtv.networks.segmenter import Segmenter
from autogtv.plan import Plan
from autogtv.prepared import PreparedCase
from autogtv.training.learner import Learner
from autogtv.training.loss import segmentation_loss
from autogtv.training.resident import sampler_for

REPEATS = {"cpu": 3, "cuda": 60}


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    times = []
    for _ in range(REPEATS[device.type]):
        started = time.perf_counter()
        work()
        synchronize(device)
        times.append(time.perf_counter() - started)
    return median(times[len(times) // 3 :])


def ceiling(precision: str, device: torch.device) -> float:
    """Operations a second in a large matrix product."""
    side = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(getattr(torch, precision))
    return 2 * side**3 / seconds_of(lambda: matrix @ matrix, device)


def plain_step(plan: Plan, device: torch.device) -> float:
    """The same network as a first implementation would train it: eager, float32, Adam."""
    model = Segmenter(plan).to(device, memory_format=torch.contiguous_format)
    optimizer = torch.optim.Adam(model.parameters())
    images = torch.rand(plan.batch_size, len(plan.channels), *plan.patch_size)
    shares = torch.rand(plan.batch_size, len(plan.targets), *plan.patch_size)

    def step() -> None:
        optimizer.zero_grad()
        loss, _ = segmentation_loss(model(images.to(device)), shares.to(device), plan.loss)
        loss.backward()
        optimizer.step()
        loss.item()

    return seconds_of(step, device)


def main(plan_file: str, device_name: str, out: str) -> None:
    plan, device = Plan.load(Path(plan_file)), torch.device(device_name)
    shape = [size + size // 2 for size in plan.patch_size]
    noise = np.random.default_rng(0).random((len(plan.channels), *shape), np.float32)
    target = Boxed(Box.of_shape(shape), (noise[0] * 255).astype(np.uint8))
    case = PreparedCase(noise.astype(np.float16), (target,) * len(plan.targets), np.zeros((0, 4)))
    (sampler, _), learner = sampler_for(plan, [lambda: case], device), Learner(plan, device)
    steps = count()
    found = {"step": seconds_of(lambda: learner.learn(sampler.draw(next(steps)), 0), device)}
    views = Views(plan, [learner.model], device)
    patch = case.image[(None, slice(None), *Box.of_shape(plan.patch_size).slices)]
    found["forward"] = seconds_of(lambda: views.ask(0, patch), device)
    if device.type == "cuda":
        learner.learn(sampler.draw(0), plan.steps - 1)
        free, total = torch.cuda.mem_get_info(device)
        context = total - free - torch.cuda.memory_reserved(device)
        found["device_gb"] = (context + torch.cuda.max_memory_reserved(device)) / 2**30
        found["plain_step"] = plain_step(plan, device)
    inputs = sum(len(channel.windows) for channel in plan.channels)
    flops = count_cost(plan.network, inputs, len(plan.targets)).flops * prod(plan.patch_size)
    most = ceiling(learner.precision, device)
    found["forward_share"] = flops / found["forward"] / most
    found["step_share"] = 3 * plan.batch_size * flops / found["step"] / most
    Path(out).write_text(json.dumps(found | {"precision": learner.precision, "ceiling": most}))


if __name__ == "__main__":
    main(*sys.argv[1:])
