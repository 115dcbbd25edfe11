"""Spending a budget: network size, spacing, patch and batch.

The budget first buys steps, whose number grows with the square root of the work that it holds.
What one step may then cost buys, in this order: a view of the whole target, finer voxels, a wider
network, a wider view and a larger batch.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np

from autogtv.errors import InputError
from autogtv.geometry import AXES, Array, Floats, Ints, floats, ints
from autogtv.hardware import Hardware
from autogtv.machine import GB
from autogtv.networks.cost import NetworkCost, count_cost
from autogtv.networks.registry import replays_as_graph
from autogtv.plan import Axis, NetworkSpec
from autogtv.planning.anatomy import Anatomy
from autogtv.planning.recipes import NetworkSize, Recipe
from autogtv.planning.topology import plan_network

STEPS_PER_ROOT_FLOP = 3.0e-4
MAX_STEPS = 250_000
# Below this a GPU waits for Python or, in a graph, for its small kernels, so more work is free.
MIN_GPU_STEP_SECONDS, MIN_REPLAYED_STEP_SECONDS = 0.04, 0.005
# A step is three forward passes of arithmetic, and whole networks reach 60% of a layer's rate.
STEP_IN_FORWARD_PASSES = 5.0

CONTEXT = 1.25
MIN_VIEW_MM = 96.0
MIN_TARGET_VOXELS_ACROSS, MIN_VOXELS_TO_NOTICE = 5.0, 2.5
# The first size up needs a batch of this many voxels to pay, and each further one twice as many.
VOXELS_TO_WIDEN = 2 * 64**3
PATCH_VOXELS = {3: (16**3, 160**3), 2: (32**2, 512**2)}
MIN_BATCH = {3: 2, 2: 12}
MAX_BATCH = {3: 16, 2: 256}
USABLE_MEMORY_SHARE = 0.8

# Bytes at the peak of a step, with room for gradients and the allocator.
BYTES_PER_STORED_VALUE = {"float32": 5.5, "bfloat16": 3.5, "float16": 3.5}
BYTES_PER_PARAMETER = 40
BYTES_PER_CROP_VALUE = 100


@dataclass(frozen=True)
class Size:
    """``rank`` is the network's place among the sizes of its recipe."""

    spacing: Floats
    patch: Ints
    batch: int
    network: NetworkSpec
    rank: int
    cost: NetworkCost
    memory_gb: float


@dataclass(frozen=True)
class Sizer:
    """``planes`` counts the channels and targets that a batch carries. A ``network`` is kept."""

    anatomy: Anatomy
    recipe: Recipe
    hardware: Hardware
    inputs: int
    targets: int
    planes: int
    memory_gb: float
    network: NetworkSpec | None = None

    @property
    def dimensions(self) -> int:
        return self.recipe.network.dimensions

    @property
    def slice_axis(self) -> Axis | None:
        """Axial, unless the scans are plainly sliced another way: much thicker, or all but flat."""
        if self.dimensions == 3:
            return None
        spacing, voxels = self.anatomy.spacing, self.anatomy.body / self.anatomy.spacing
        others: tuple[Axis, ...] = ("y", "x")
        for number, axis in enumerate(others, 1):
            thick = spacing[number] > 1.5 * np.delete(spacing, number).max() or voxels[number] < 2
            if self.recipe.patch_size[number] == 1 if self.recipe.patch_size else thick:
                return axis
        return "z"

    @property
    def seen(self) -> Array:
        return np.array([axis != self.slice_axis for axis in AXES])

    @property
    def coarsest_mm(self) -> float:
        across = MIN_VOXELS_TO_NOTICE if self.recipe.view == "body" else MIN_TARGET_VOXELS_ACROSS
        return self.anatomy.small_target_width / across

    def fit(self, budget_seconds: float) -> Size:
        steps = STEPS_PER_ROOT_FLOP * np.sqrt(budget_seconds * self.hardware.flops)
        seconds = budget_seconds / (self.recipe.steps or min(steps, MAX_STEPS))
        seconds = max(seconds, self._least_step_seconds())
        flops = seconds * self.hardware.flops / STEP_IN_FORWARD_PASSES
        batch = self.recipe.batch_size or MIN_BATCH[self.dimensions]
        whole_body = batch * prod((self.anatomy.body / self._finest())[self.seen])
        size = self._fit_network(0, flops)
        for rank in range(1, len(self.recipe.network.sizes)):
            wider = self._fit_network(rank, flops)
            enough = min(VOXELS_TO_WIDEN * 2 ** (rank - 1), whole_body * (1 + rank) / 2)
            if self._affordable_voxels(wider.cost, flops) < enough:
                break
            size = wider
        if size.memory_gb > self.memory_gb:
            raise InputError(
                f"{self.recipe.name} needs {size.memory_gb:.2f} GB for a training step, and "
                f"{max(self.memory_gb, 0):.2f} GB are left for it on {self.hardware.name}. Give a "
                "higher --memory, or a smaller patch_size or batch_size in the recipe."
            )
        return size

    def _least_step_seconds(self) -> float:
        family, hardware = (self.network or self.recipe.network).family, self.hardware
        if replays_as_graph(family, hardware.device, hardware.precision):
            return MIN_REPLAYED_STEP_SECONDS
        return 0 if hardware.is_cpu else MIN_GPU_STEP_SECONDS

    def _fit_network(self, rank: int, flops: float) -> Size:
        widths = self.recipe.network.sizes[rank]
        least = self.recipe.batch_size or MIN_BATCH[self.dimensions]
        low, high = PATCH_VOXELS[self.dimensions]
        # The cost of a voxel depends a little on the topology, and that on the patch: two rounds.
        voxels = float(8 * low)
        for _ in range(2):
            cost = self._layout(widths, voxels)[3]
            voxels = float(np.clip(self._affordable_voxels(cost, flops) / least, low, high))
        while True:
            spacing, patch, network, cost = self._layout(widths, voxels)
            room = int(self._affordable_voxels(cost, flops) / prod(patch))
            batch = self.recipe.batch_size or min(max(room, least), MAX_BATCH[self.dimensions])
            memory = self._memory_gb(cost, batch * prod(patch))
            if memory <= self.memory_gb or voxels <= low:
                return Size(spacing, patch, batch, network, rank, cost, memory)
            voxels = max(low, 0.8 * voxels)

    def _layout(
        self, widths: NetworkSize, voxels: float
    ) -> tuple[Floats, Ints, NetworkSpec, NetworkCost]:
        fixed = self.recipe.patch_size
        spacing = self._spacing(prod(fixed) if fixed else voxels)
        patch = np.array(fixed) if fixed else self._patch(spacing, voxels)
        network = self.network or plan_network(
            self.recipe.network, widths, spacing, patch, self.slice_axis, exact_patch=bool(fixed)
        )
        stride = np.array(network.total_stride)
        patch = patch if fixed else stride * np.maximum(1, np.round(patch / stride))
        cost = _cost(network.model_dump_json(), self.inputs, self.targets)
        return floats(spacing), ints(patch), network, cost

    def _finest(self) -> Array:
        fixed = self.recipe.spacing
        return np.array(fixed) if isinstance(fixed, tuple) else self.anatomy.spacing.round(4)

    def _view(self) -> Array:
        if self.recipe.view == "body":
            return self.anatomy.body
        wanted = np.maximum(CONTEXT * self.anatomy.target_extent, MIN_VIEW_MM)
        return np.asarray(np.minimum(wanted, self.anatomy.body))

    def _spacing(self, voxels: float) -> Array:
        """The finest at which ``voxels`` hold the view, unless that would lose small targets."""
        finest = self._finest()
        if self.recipe.spacing:
            return finest
        # In a scan that is already cut close around its target, the margins are not worth detail.
        needed = np.maximum(CONTEXT * self.anatomy.target_extent, self.anatomy.body / 2)
        view = self._view() if self.recipe.view == "body" else np.minimum(self._view(), needed)
        # Within a quarter of the scan's own spacing, resampling blurs more than it saves.
        side = float(finest.min())
        while prod((view / np.maximum(finest, side))[self.seen]) > voxels:
            side *= 1.02
        side = float(f"{min(side, self.coarsest_mm):.2g}")
        return np.where(side > 1.25 * finest, side, finest)

    def _patch(self, spacing: Array, voxels: float) -> Array:
        """The view, scaled to ``voxels`` but no larger than the body."""
        view, most = self._view() / spacing, np.maximum(self.anatomy.body / spacing, 2)
        scales = np.geomspace(0.02, 100, 600)[:, None]
        patches = np.where(self.seen, np.clip(view * scales, np.minimum(8, most), most), 1)
        fitting = int(np.count_nonzero(patches.prod(axis=1) <= voxels))
        return np.asarray(patches[max(0, fitting - 1)])

    def _affordable_voxels(self, cost: NetworkCost, flops: float) -> float:
        empty = self._memory_gb(cost, 0)
        return min(
            flops / cost.flops, (self.memory_gb - empty) / (self._memory_gb(cost, 1) - empty)
        )

    def _memory_gb(self, cost: NetworkCost, voxels: int) -> float:
        per_voxel = cost.values * BYTES_PER_STORED_VALUE[self.hardware.precision]
        per_voxel += self.planes * BYTES_PER_CROP_VALUE
        return (voxels * per_voxel + cost.parameters * BYTES_PER_PARAMETER) / GB


@lru_cache(maxsize=256)
def _cost(spec_json: str, inputs: int, targets: int) -> NetworkCost:
    return count_cost(NetworkSpec.model_validate_json(spec_json), inputs, targets)
