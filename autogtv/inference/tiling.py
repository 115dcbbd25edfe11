"""Whole scans from overlapping, Gaussian-weighted tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, islice, product
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor, nn

from autogtv.devices import autocast, explaining_memory, usable_precision
from autogtv.errors import AutogtvError
from autogtv.geometry import Array, Box, Boxed, ints
from autogtv.patches import cut_patch
from autogtv.plan import Plan, axis_numbers
from autogtv.probabilities import CERTAIN

SIGMA_IN_PATCHES = 1 / 8
NEGLIGIBLE = 0.02
"""A tile that gives a target no more than this anywhere adds nothing to its map."""
# Larger batches fall out of a CPU's cache and run slower.
CPU_BATCH_VOXELS = 2**17


def tile_starts(size: int, patch: int, step: float) -> list[int]:
    """Evenly spread and flush with both ends. A single tile is centred."""
    if size <= patch:
        return [(size - patch) // 2]
    count = ceil((size - patch) / max(1, patch * step)) + 1
    return [round(start) for start in np.linspace(0, size - patch, count)]


def tile_weights(starts: Sequence[int], patch: int) -> dict[int, Array]:
    """Each tile's Gaussian along one axis, scaled so that they sum to 1 at every voxel.

    Tiles form a lattice, so the product over the axes sums to 1 too, with no volume of weights.
    """
    bell = np.exp(-0.5 * ((np.arange(patch) - (patch - 1) / 2) / (patch * SIGMA_IN_PATCHES)) ** 2)
    total = np.zeros(starts[-1] - starts[0] + patch)
    for start in starts:
        total[start - starts[0] :][:patch] += bell
    return {s: (bell / total[s - starts[0] :][:patch]).astype(np.float32) for s in starts}


@dataclass(frozen=True)
class Tiled:
    """For each target: its probability in units of ``CERTAIN``, and how far the models disagree.

    Disagreement is 1 less the Dice between the models' own contours, pooled over all pairs of them.
    """

    maps: list[Boxed | None]
    disagreement: list[float | None]


class TiledEnsemble:
    """The mean probability of models that share a plan, over their tiles and mirror images."""

    def __init__(self, plan: Plan, models: Sequence[nn.Module], device: torch.device) -> None:
        self.plan = plan
        self.device = device
        self.models = [model.to(device).eval() for model in models]
        self.precision = usable_precision(plan.precision, device)
        axes = [axis + 2 for axis in axis_numbers(plan.inference.mirror_axes)]
        self.mirrors = [flip for n in range(len(axes) + 1) for flip in combinations(axes, n)]
        on_cpu = max(1, CPU_BATCH_VOXELS // prod(plan.patch_size))
        self.batch_size = on_cpu if device.type == "cpu" else plan.batch_size

    def predict(self, image: Array) -> Tiled:
        """``image`` is prepared, (channel, z, y, x)."""
        whole = Box.of_shape(image.shape[1:])
        weights = [
            tile_weights(tile_starts(size, patch, self.plan.inference.tile_step), patch)
            for size, patch in zip(whole.shape, self.plan.patch_size, strict=True)
        ]
        # Zeroed pages take no memory until they are written, which is only near a target.
        sums = [np.zeros(whole.shape, np.uint16) for _ in self.plan.targets]
        written: list[Box | None] = [None] * len(sums)
        votes, agreeing, others = np.zeros(len(sums)), np.zeros(len(sums)), len(self.models) - 1
        tiles = self._tiles(image, weights)
        while batch := list(islice(tiles, self.batch_size)):
            boxes, patches = zip(*batch, strict=True)
            for box, maps, counts in zip(boxes, *self._ask(np.stack(patches)), strict=True):
                z, y, x = (axis[start] for axis, start in zip(weights, box.start, strict=True))
                inside = box.overlap(whole) or whole
                part = inside.within(box).slices
                weight = ((CERTAIN * z[:, None, None] * y[:, None]) * x)[part]
                for target in np.flatnonzero(maps.max(axis=(1, 2, 3)) > NEGLIGIBLE):
                    share = maps[target][part] * weight
                    sums[target][inside.slices] += np.rint(share).astype(np.uint16)
                    written[target] = inside.union(written[target] or inside)
                    if others:
                        count = counts[target][part]
                        votes[target] += (weight * count).sum()
                        agreeing[target] += (weight * count * (count - 1.0)).sum() / others
        pairs = zip(written, sums, strict=True)
        return Tiled(
            [Boxed(box, values[box.slices]) if box else None for box, values in pairs],
            [
                float(1 - a / v) if v >= CERTAIN else None
                for a, v in zip(agreeing, votes, strict=True)
            ],
        )

    def _tiles(self, image: Array, starts: list[dict[int, Array]]) -> Iterator[tuple[Box, Array]]:
        for start in product(*starts):
            box = Box.of_shape(self.plan.patch_size).moved(ints(start))
            yield box, cut_patch(image, box, self.plan.channels)

    @torch.inference_mode()
    def _ask(self, patches: Array) -> tuple[Array, Array]:
        """The mean probability, and how many models put each voxel in each target."""
        with explaining_memory(self.device, "give --device cpu"):
            inputs = torch.from_numpy(patches).to(self.device).float()
            total = counts = torch.zeros((), device=self.device)
            for model in self.models:
                with autocast(self.device, self.precision):
                    views = (model(inputs.flip(m)).sigmoid().flip(m) for m in self.mirrors)
                    own: Tensor = reduce(torch.add, views) / len(self.mirrors)
                total, counts = total + own, counts + (own > 0.5)
            mean = (total / len(self.models)).cpu().numpy()
        if np.isnan(mean).any():
            raise AutogtvError("the model gives NaN, so its weights are damaged. Train it again.")
        return mean, counts.to(torch.uint8).cpu().numpy()
