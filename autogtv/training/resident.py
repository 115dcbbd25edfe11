"""Training cases that stay on the device, so that a step copies no image to it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from autogtv.geometry import Box
from autogtv.machine import GB
from autogtv.plan import Plan
from autogtv.prepared import PreparedCase
from autogtv.team import ALONE, Team
from autogtv.training.loading import usable_workers
from autogtv.training.sampling import CaseSource, PatchSampler

FREE_MEMORY_SHARE = 0.8


def sampler_for(
    plan: Plan,
    cases: Sequence[CaseSource],
    device: torch.device,
    workers: int | None = None,
    team: Team = ALONE,
) -> tuple[PatchSampler, int]:
    """With the number of processes that are to draw from it: none, if the cases stay."""
    part = team.part(plan.batch_size)
    if workers or not _fits_on(device, plan, cases):
        return PatchSampler(plan, cases, part=part), usable_workers(device, workers)
    resident = ResidentCases(plan, cases, device)
    return PatchSampler(plan, resident.outlines, resident.cut, part), 0


def _fits_on(device: torch.device, plan: Plan, cases: Sequence[CaseSource]) -> bool:
    """Beside what a step needs. Main memory is already as near as a CPU can have its data."""
    if device.type != "cuda":
        return False
    torch.cuda.empty_cache()  # What an earlier fold has left in torch's cache is free.
    free = FREE_MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]
    free = min(free, (plan.estimate.memory_cap_gb or np.inf) * GB)
    return bool(
        sum(_bytes(source()) for source in cases) < free - plan.estimate.device_memory_gb * GB
    )


def _bytes(case: PreparedCase) -> int:
    return case.image.nbytes + sum(target.values.nbytes for target in case.targets if target)


class ResidentCases:
    """``outlines`` are the cases without their voxels: enough to draw from, with no file opened."""

    def __init__(self, plan: Plan, cases: Sequence[CaseSource], device: torch.device) -> None:
        self.device = device
        backgrounds = [channel.background for channel in plan.channels]
        self.background = torch.tensor(backgrounds, dtype=torch.float16, device=device)
        self.images: list[Tensor] = []
        self.targets: list[list[tuple[Box, Tensor] | None]] = []
        self.outlines: list[CaseSource] = []
        for case in (source() for source in cases):
            blank = np.broadcast_to(np.float16(0), case.image.shape)
            self.outlines.append(
                partial(PreparedCase, blank, (), np.array(case.centres), case.unknown)
            )
            self.images.append(torch.tensor(case.image, device=device))
            self.targets.append(
                [
                    (t.box, torch.tensor(t.values, device=device)) if t else None
                    for t in case.targets
                ]
            )

    def cut(self, numbers: Sequence[int], boxes: Sequence[Box]) -> tuple[Tensor, Tensor]:
        """What ``PatchSampler.cut`` gives."""
        shape = boxes[0].shape
        images = self.background.view(1, -1, 1, 1, 1).repeat(len(boxes), 1, *shape)
        size = len(boxes), len(self.targets[0]), *shape
        targets = torch.zeros(size, dtype=torch.uint8, device=self.device)
        for sample, (number, box) in enumerate(zip(numbers, boxes, strict=True)):
            image = self.images[number]
            _paste(images[sample], box, image, Box.of_shape(image.shape[1:]))
            for index, target in enumerate(self.targets[number]):
                if target:
                    _paste(targets[sample, index], box, target[1], target[0])
        return images, targets


def _paste(crop: Tensor, crop_box: Box, values: Tensor, box: Box) -> None:
    if shared := box.overlap(crop_box):
        (z, y, x), (k, j, i) = shared.within(crop_box).slices, shared.within(box).slices
        crop[..., z, y, x] = values[..., k, j, i]
