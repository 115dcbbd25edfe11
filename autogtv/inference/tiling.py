"""Whole scans from overlapping, Gaussian-weighted tiles."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor, nn

from autogtv.geometry import Array, Box, Boxed, ints
from autogtv.inference.scouts import assign_scouts
from autogtv.inference.views import Views, fetched
from autogtv.patches import cut_patch
from autogtv.plan import Channel, Plan
from autogtv.probabilities import CERTAIN

SIGMA_IN_PATCHES = 1 / 8
NEGLIGIBLE = 0.02
"""A tile that gives a target no more than this anywhere adds nothing to its map."""
SUSPICIOUS = 0.05
MIN_SAY = 0.02
"""A tile is asked in full if it has this much weight at a suspicious voxel, at a step of 0.5."""
EMPTY_BELOW = {"HU": -900.0, "SUV": 0.1}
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


@dataclass(frozen=True, eq=False)
class Tile:
    """``inside`` is the part of ``box`` in the image. Tiles that overlap differ in ``parity``."""

    box: Box
    inside: Box
    bells: tuple[Array, ...]
    parity: int

    @property
    def part(self) -> tuple[slice, ...]:
        return self.inside.within(self.box).slices

    @property
    def weight(self) -> Array:
        z, y, x = (bell[part] for bell, part in zip(self.bells, self.part, strict=True))
        return np.asarray((z[:, None, None] * y[:, None]) * x)

    def has_a_say(self, suspicious: Array, least: float) -> bool:
        own = suspicious[self.inside.slices]
        return bool(own.any() and self.weight[own].max() >= least)


def lay_tiles(plan: Plan, shape: Sequence[int]) -> Iterator[Tile]:
    whole = Box.of_shape(shape)
    axes = [
        list(
            enumerate(
                tile_weights(tile_starts(size, patch, plan.inference.tile_step), patch).items()
            )
        )
        for size, patch in zip(shape, plan.patch_size, strict=True)
    ]
    for places in product(*axes):
        box = Box.of_shape(plan.patch_size).moved(ints(start for _, (start, _) in places))
        parity = sum(number % 2 << axis for axis, (number, _) in enumerate(places))
        yield Tile(box, box.overlap(whole) or whole, tuple(bell for _, (_, bell) in places), parity)


@dataclass(frozen=True)
class Tiled:
    """For each target: its probability in units of ``CERTAIN``, and how far the models disagree.

    Disagreement is 1 less the Dice between the models' own contours, pooled over all pairs of them.
    """

    maps: list[Boxed | None]
    disagreement: list[float | None]


class TiledEnsemble:
    """The mean probability of models that share a plan, over their tiles and mirror images.

    Unless ``thorough``, empty tiles are skipped, and the others are first scouted by single views.
    All views are asked only where some scout saw something.
    """

    def __init__(
        self,
        plan: Plan,
        models: Sequence[nn.Module],
        device: torch.device,
        *,
        thorough: bool = False,
    ) -> None:
        self.plan = plan
        self.thorough = thorough
        self.views = Views(plan, models, device)
        on_cpu = max(1, CPU_BATCH_VOXELS // prod(plan.patch_size))
        self.batch_size = on_cpu if device.type == "cpu" else plan.batch_size

    def predict(self, image: Array) -> Tiled:
        """``image`` is prepared, (channel, z, y, x)."""
        sums = _Sums(image.shape[1:], len(self.plan.targets), len(self.views.models))
        tiles = list(lay_tiles(self.plan, image.shape[1:]))
        if not self.thorough:
            tiles = self._scout(image, tiles, sums)
        for batch, patches in self._batches(image, tiles):
            sums.add(batch, *self.views.ask_all(patches, {}))
        return sums.result()

    def _scout(self, image: Array, tiles: list[Tile], sums: "_Sums") -> list[Tile]:
        """Adds the tiles that are suspicious in their turn. Returns those that are still to ask."""
        empty = [self._is_empty(image, tile) for tile in tiles]
        waiting = dict.fromkeys(tile for tile, skip in zip(tiles, empty, strict=True) if not skip)
        if len(self.views) == 1:
            return list(waiting)
        voters, suspicious = self.views.voters, np.zeros(image.shape[1:], bool)
        places = [tile.inside for tile in tiles], [tile.parity for tile in tiles]
        # Closer tiles share a voxel's weight among more of them.
        least = MIN_SAY * min(1, 2 * self.plan.inference.tile_step) ** 3
        for view, numbers in zip(voters, assign_scouts(*places, empty, len(voters)), strict=True):
            own = [tiles[number] for number in numbers if tiles[number] in waiting]
            for batch, patches in self._batches(image, own):
                first: Tensor = self.views.ask(view, patches)
                for tile, highest in zip(batch, fetched(first.amax(dim=1)), strict=True):
                    suspicious[tile.inside.slices] |= highest[tile.part] > SUSPICIOUS
                if chosen := [n for n, t in enumerate(batch) if t.has_a_say(suspicious, least)]:
                    answers = self.views.ask_all(patches[chosen], {view: first[chosen]})
                    sums.add([batch[n] for n in chosen], *answers)
                    for n in chosen:
                        del waiting[batch[n]]
        return [tile for tile in waiting if tile.has_a_say(suspicious, least)]

    def _batches(self, image: Array, tiles: Iterable[Tile]) -> Iterator[tuple[list[Tile], Array]]:
        remaining = iter(tiles)
        while batch := list(islice(remaining, self.batch_size)):
            yield batch, np.stack([cut_patch(image, t.box, self.plan.channels) for t in batch])

    def _is_empty(self, image: Array, tile: Tile) -> bool:
        pairs = zip(image, self.plan.channels, strict=True)
        return all(_shows_nothing(values[tile.inside.slices], channel) for values, channel in pairs)


def _shows_nothing(values: Array, channel: Channel) -> bool:
    """Plane by plane, since the first one usually settles it."""
    if channel.z_score or channel.units not in EMPTY_BELOW:
        return all((plane == values.flat[0]).all() for plane in values)
    return all((plane < EMPTY_BELOW[channel.units]).all() for plane in values)


class _Sums:
    def __init__(self, shape: Sequence[int], targets: int, models: int) -> None:
        # Zeroed pages take no memory until they are written, which is only near a target.
        self.sums = [np.zeros(shape, np.uint16) for _ in range(targets)]
        self.written: list[Box | None] = [None] * targets
        self.votes, self.agreeing, self.others = np.zeros(targets), np.zeros(targets), models - 1

    def add(self, tiles: Sequence[Tile], probabilities: Array, counts: Array) -> None:
        for tile, maps, votes in zip(tiles, probabilities, counts, strict=True):
            found = np.flatnonzero(maps.max(axis=(1, 2, 3)) > NEGLIGIBLE)
            weight = CERTAIN * tile.weight if found.size else np.zeros(0)
            for target in found:
                share = maps[target][tile.part] * weight
                self.sums[target][tile.inside.slices] += np.rint(share).astype(np.uint16)
                self.written[target] = tile.inside.union(self.written[target] or tile.inside)
                if self.others:
                    count = votes[target][tile.part]
                    self.votes[target] += (weight * count).sum()
                    self.agreeing[target] += (weight * count * (count - 1.0)).sum() / self.others

    def result(self) -> Tiled:
        pairs = zip(self.written, self.sums, strict=True)
        return Tiled(
            [Boxed(box, values[box.slices]) if box else None for box, values in pairs],
            [
                float(1 - a / v) if v >= CERTAIN else None
                for a, v in zip(self.agreeing, self.votes, strict=True)
            ],
        )
