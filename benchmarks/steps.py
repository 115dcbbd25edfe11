"""Our training step and forward pass under a stored plan: python steps.py PLAN DEVICE OUT.json

A fourth argument, `plain`, adds a plain step on a GPU. It needs no SimpleITK.
"""

import json
import sys
from collections.abc import Callable
from itertools import count
from math import prod
from pathlib import Path

import torch

from autogtv.devices import tuning_kernels
from autogtv.geometry import Box
from autogtv.inference.views import Views
from autogtv.networks.cost import count_cost
from autogtv.networks.segmenter import Segmenter
from autogtv.plan import Plan
from autogtv.training.learner import Learner
from autogtv.training.loss import segmentation_loss
from autogtv.training.resident import sampler_for
from autogtv.workflows.measuring import noise_case, typical_seconds

SECONDS = {"cpu": 6, "cuda": 1}
REPEATS = {"cpu": 1, "cuda": 40}  # As for the peer.


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    return typical_seconds(work, device, SECONDS[device.type], REPEATS[device.type])


def ceiling(precision: str, device: torch.device) -> float:
    """Operations a second in a large matrix product."""
    side = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(getattr(torch, precision))
    return 2 * side**3 / seconds_of(lambda: matrix @ matrix, device)


@tuning_kernels()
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


def main(plan_file: str, device_name: str, out: str, plain: str = "") -> None:
    plan, device = Plan.load(Path(plan_file)), torch.device(device_name)
    case = noise_case(plan)
    (sampler, _), learner = sampler_for(plan, [lambda: case], device), Learner(plan, device)
    steps = count()
    found = {"step": seconds_of(lambda: learner.learn(sampler.draw(next(steps)), 0), device)}
    views = Views(plan, [learner.model], device)
    patch = case.image[(None, slice(None), *Box.of_shape(plan.patch_size).slices)]
    found["forward"] = seconds_of(lambda: views.ask(0, patch), device)
    if device.type == "cuda":
        seconds_of(lambda: learner.learn(sampler.draw(next(steps)), plan.steps - 1), device)
        free, total = torch.cuda.mem_get_info(device)
        context = total - free - torch.cuda.memory_reserved(device)
        found["device_gb"] = (context + torch.cuda.max_memory_reserved(device)) / 2**30
        found["plain_step"] = plain_step(plan, device) if plain else None
    inputs = sum(len(channel.windows) for channel in plan.channels)
    flops = count_cost(plan.network, inputs, len(plan.targets)).flops * prod(plan.patch_size)
    most = ceiling(learner.precision, device)
    found["forward_share"] = flops / found["forward"] / most
    found["step_share"] = 3 * plan.batch_size * flops / found["step"] / most
    Path(out).write_text(json.dumps(found | {"precision": learner.precision, "ceiling": most}))


if __name__ == "__main__":
    main(*sys.argv[1:])
