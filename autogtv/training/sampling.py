"""Drawing a batch: which case, where, and how it is changed. Only numpy runs here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autogtv.geometry import Array, Box, ints
from autogtv.patches import cut_patch
from autogtv.plan import Plan, axis_numbers
from autogtv.prepared import PreparedCase

CaseSource = Callable[[], PreparedCase]
Cutter = Callable[[Sequence[int], Sequence[Box]], tuple[Any, Any]]
"""From case numbers and boxes of one shape to crops of the images and of the targets."""

# In parts of the patch size.
TARGET_JITTER = 0.35
OVERHANG = 0.125


@dataclass(frozen=True)
class Batch:
    """Crops as stored, and the drawn changes that the training device is to apply to them.

    The crops are arrays, or tensors that are already on the device.
    ``affines`` (sample, 3, 4) map a voxel's offset from the patch centre to its index in the crop.
    ``views`` (sample, 2, 3) bound the part of each patch that the scan is left to cover.
    ``known`` (sample, target) is false where a target was not contoured.
    """

    images: Any
    targets: Any
    affines: Array
    views: Array
    known: Array
    seed: int
    part: slice


class PatchSampler:
    """A batch depends on the seed and the step alone, whoever draws it and whenever.

    Only the samples in ``part`` are cut and given.
    """

    def __init__(
        self,
        plan: Plan,
        cases: Sequence[CaseSource],
        cutter: Cutter | None = None,
        part: slice = slice(None),
    ) -> None:
        self.cutter = cutter
        self.part = part
        self.plan = plan
        self.cases = cases
        self.patch = np.array(plan.patch_size)

    def draw(self, step: int) -> Batch:
        plan = self.plan
        random = np.random.default_rng([plan.seed, step])
        numbers = range(step * plan.batch_size, (step + 1) * plan.batch_size)
        chosen = [self._case_number(number) for number in numbers]
        cases = [self.cases[number]() for number in chosen]
        warps = np.stack([self._warp(random) for _ in numbers])
        centres = np.stack(
            [self._centre(case, n, random) for case, n in zip(cases, numbers, strict=True)]
        )
        reach = np.abs(warps) @ ((self.patch - 1) / 2)
        shapes = np.array([case.image.shape[1:] for case in cases])
        starts = np.clip(np.floor(centres - reach), 0, shapes - 1).astype(int)
        size = (np.minimum(np.ceil(centres + reach) + 1, shapes) - starts).max(axis=0).clip(1)
        boxes = [Box(ints(start), ints(start + size)) for start in starts]
        views, own = np.stack([self._view(random) for _ in numbers]), self.part
        chosen, cases, boxes = chosen[own], cases[own], boxes[own]
        images, targets = self.cutter(chosen, boxes) if self.cutter else self.cut(cases, boxes)
        return Batch(
            images=images,
            targets=targets,
            affines=np.concatenate([warps, (centres - starts)[..., None]], axis=2)[own],
            views=views[own],
            known=np.array([[n not in c.unknown for n in range(len(plan.targets))] for c in cases]),
            seed=int(random.integers(2**62)),
            part=own,
        )

    def cut(self, cases: Sequence[PreparedCase], boxes: Sequence[Box]) -> tuple[Array, Array]:
        pairs = list(zip(cases, boxes, strict=True))
        images = np.stack([cut_patch(case.image, box, self.plan.channels) for case, box in pairs])
        return images, np.stack([_targets(*pair) for pair in pairs])

    def _case_number(self, number: int) -> int:
        epoch, place = divmod(number, len(self.cases))
        order = np.random.default_rng([self.plan.seed, epoch, 1]).permutation(len(self.cases))
        return int(order[place])

    def _centre(self, case: PreparedCase, number: int, random: np.random.Generator) -> Array:
        shape, share = np.array(case.image.shape[1:]), self.plan.target_share
        # Counted and not drawn, so that even a batch of two has its share of targets.
        on_target = int((number + 1) * share) > int(number * share)
        if on_target and len(case.centres):
            target = random.choice(np.unique(case.centres[:, 0]))
            middle = random.choice(case.centres[case.centres[:, 0] == target, 1:])
            middle = middle + random.uniform(-1, 1, 3) * TARGET_JITTER * self.patch
        else:
            middle = random.uniform(-0.5, shape - 0.5)
        overhang = np.floor(random.uniform(0, OVERHANG * self.patch + (self.patch > 1), (2, 3)))
        slack = shape - self.patch
        lowest, highest = np.minimum(slack, 0) - overhang[0], np.maximum(slack, 0) + overhang[1]
        # A whole-voxel corner leaves an unwarped patch as sharp as it will be at prediction.
        half = (self.patch - 1) / 2
        return np.asarray(np.clip(np.round(middle - half), lowest, highest) + half)

    def _warp(self, random: np.random.Generator) -> Array:
        """Rotates in millimetres, so that thick slices are not sheared."""
        ranges, flat = self.plan.augmentation, self.patch == 1
        warp = np.eye(3)
        if random.random() < ranges.warp_share:
            for axis, limit in enumerate(ranges.rotation_degrees):
                plane = [other for other in range(3) if other != axis]
                if not flat[plane].any():
                    warp = warp @ _rotation(plane, np.radians(random.uniform(-limit, limit)))
            warp = warp * np.where(flat, 1, ranges.zoom ** random.uniform(-1, 1))
        if ranges.quarter_turns:
            plane = np.flatnonzero(~flat)[-2:].tolist()
            warp = warp @ _rotation(plane, random.integers(4) * np.pi / 2).round()
        for axis in axis_numbers(ranges.mirror_axes):
            warp[:, axis] *= random.choice([-1, 1])
        spacing = np.array(self.plan.spacing)
        return np.asarray(warp * spacing / spacing[:, None])

    def _view(self, random: np.random.Generator) -> Array:
        """Ends the scan early on some sides, so that its edges say nothing of where targets lie."""
        cut = random.random((2, 3)) < 0.5 * (random.random() < self.plan.augmentation.cut_share)
        depth = np.floor(cut * random.uniform(0, 0.3, (2, 3)) * self.patch)
        return np.stack([depth[0], self.patch - depth[1]])


def _targets(case: PreparedCase, box: Box) -> Array:
    shares = np.zeros((len(case.targets), *box.shape), np.uint8)
    for plane, target in zip(shares, case.targets, strict=True):
        if target and (shared := target.box.overlap(box)):
            plane[shared.within(box).slices] = target.values[shared.within(target.box).slices]
    return shares


def _rotation(plane: list[int], angle: float) -> Array:
    matrix = np.eye(3)
    matrix[np.ix_(plane, plane)] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return matrix
