"""Measuring a device and the steps of a plan on it. Each is done once and kept."""

import os
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from math import prod
from pathlib import Path
from statistics import median
from typing import TypeVar

import numpy as np
import psutil
import torch
from platformdirs import user_cache_path
from pydantic import JsonValue

from autogtv.console import log
from autogtv.devices import (
    autocast,
    explaining_memory,
    reduced_precision,
    release_memory,
    synchronize,
    tune,
    tuning_kernels,
)
from autogtv.documents import Document, Record
from autogtv.errors import InputError
from autogtv.files import text_digest
from autogtv.geometry import Box, Boxed
from autogtv.hardware import Hardware, Timing
from autogtv.inference.tiling import TiledEnsemble
from autogtv.machine import GB, main_memory_gb, usable_cores
from autogtv.networks.layers import stack
from autogtv.plan import Inference, Plan, Precision
from autogtv.prepared import PreparedCase
from autogtv.training.learner import Learner
from autogtv.training.resident import sampler_for
from autogtv.training.sampling import Batch

Measured = TypeVar("Measured", bound=Record)

# A GPU works while Python prepares the next step, so a run has several. In the first it also tunes
# its kernels and records its graph.
GPU_REPEATS = 8
LEAST_RUNS = 3
LONG_RUN_SECONDS = 1.5
DEVICE_SECONDS = 0.25
TIMING_BUDGET_SHARE = 1 / 2000
STEP_SECONDS = (0.3, 1.5)
MIN_SPEED_UP = 1.15
BUSY_SHARE = 0.2


class Measurement(Document):
    """``disturbed``: other programs were running, so it is taken again once they are not."""

    disturbed: bool
    result: dict[str, JsonValue]


class Meter:
    def __init__(self, device: torch.device, *, afresh: bool = False) -> None:
        self.device = device
        self.afresh = afresh
        self.disturbed = False
        identity = text_digest(
            _device_name(device),
            platform.node(),
            torch.get_num_threads(),
            torch.__version__,
            torch.backends.cpu.get_cpu_capability(),
            reduced_precision(device),
        )
        cache = os.environ.get("AUTOGTV_CACHE") or user_cache_path("autogtv")
        self.folder = Path(cache) / f"{device.type}-{identity}"

    def hardware(self) -> Hardware:
        known = self._kept("device", Hardware, self._measure_hardware)
        return known.changed(device=str(self.device), memory_gb=_memory_gb(self.device))

    def timing(self, plan: Plan) -> Timing:
        key = text_digest(
            plan.network.model_dump_json(),
            plan.patch_size,
            plan.batch_size,
            [len(channel.windows) for channel in plan.channels],
            len(plan.targets),
            plan.precision,
            plan.compiled,
            plan.optimizer.name,
            _timing_seconds(plan),
            plan.augmentation.model_dump_json(),
        )
        return self._kept(f"step-{key}", Timing, partial(self._measure_timing, plan))

    def _kept(self, name: str, kind: type[Measured], measure: Callable[[], Measured]) -> Measured:
        path, kept = self.folder / f"{name}.json", None
        with suppress(InputError, OSError, ValueError):  # A cache that is unfit is measured anew.
            stored = Measurement.load(path)
            kept = kind.model_validate(stored.result)
        if kept and not self.afresh:
            if not stored.disturbed:
                return kept
            if _with_load(partial(time.sleep, 0.2))[1]:
                self.disturbed = True
                return kept
        with explaining_memory(self.device, "give a lower --memory"):
            result, disturbed = _with_load(measure)
        release_memory()
        self.disturbed |= disturbed
        with suppress(OSError):  # A home folder may be read-only.
            Measurement(disturbed=disturbed, result=result.model_dump()).save(path)
        return result

    def _measure_hardware(self) -> Hardware:
        device, name = self.device, _device_name(self.device)
        log.info(f"Measuring {name}, once.")
        tune(device)
        plain = _convolution_flops(device, "float32")
        reduced = reduced_precision(device)
        fast = plain if reduced == "float32" else _convolution_flops(device, reduced)
        pays = fast > MIN_SPEED_UP * plain
        return Hardware(
            device=str(device),
            name=name,
            precision=reduced if pays else "float32",
            flops=fast if pays else plain,
            speed_up=fast / plain,
            memory_gb=_memory_gb(device),
            # A CUDA build of torch maps its large libraries even when it runs on the CPU.
            idle_memory_gb=0.75 + 0.75 * bool(torch.version.cuda) + 3.0 * (device.type == "cuda"),
        )

    def _measure_timing(self, plan: Plan) -> Timing:
        """Runs the real sampler, step and tiling on noise."""
        case = noise_case(plan)
        cases, learner = [lambda: case], Learner(plan, self.device)
        sampler, workers = sampler_for(plan, cases, self.device)
        steps, first = count(), sampler.draw(0)

        def draw() -> Batch:
            return sampler.draw(next(steps))

        def step() -> None:
            learner.learn(first if workers else draw(), 0)

        warm_up, *runs = _run_times(step, self.device, _timing_seconds(plan))
        step_seconds = median(runs)
        warm_up_seconds = max(0, warm_up - step_seconds) * _repeats(self.device)
        if workers:  # They draw beside the step, and the slower of the two sets the pace.
            step_seconds = max(step_seconds, typical_seconds(draw, self.device, 0.2) / workers)
        side_by_side = plan.changed(inference=Inference(tile_step=1))
        ensemble = TiledEnsemble(side_by_side, [learner.model], self.device, thorough=True)
        image = np.zeros((len(plan.channels), *plan.patch_size), np.float16)
        predict = partial(ensemble.predict, image.repeat(ensemble.batch_size, axis=1))
        tile_seconds = typical_seconds(predict, self.device, 0) / ensemble.batch_size
        return Timing(
            step_seconds=round(step_seconds, 5),
            tile_seconds=round(tile_seconds, 6),
            warm_up_seconds=round(warm_up_seconds, 1),
        )


def noise_case(plan: Plan) -> PreparedCase:
    shape = [size + size // 2 for size in plan.patch_size]
    noise = np.random.default_rng(0).random((len(plan.channels), *shape), np.float32)
    target = Boxed(Box.of_shape(shape), (noise[0] * 255).astype(np.uint8))
    return PreparedCase(noise.astype(np.float16), (target,) * len(plan.targets), np.zeros((0, 4)))


def _timing_seconds(plan: Plan) -> float:
    """A longer budget repays a longer, steadier timing."""
    seconds = TIMING_BUDGET_SHARE * plan.estimate.budget_seconds
    return round(float(np.clip(seconds, *STEP_SECONDS)), 1)


def _repeats(device: torch.device) -> int:
    return 1 if device.type == "cpu" else GPU_REPEATS


def _run_times(
    work: Callable[[], object], device: torch.device, seconds: float, repeats: int = 0
) -> list[float]:
    """Seconds for one ``work``, from each run. The first warms up."""
    times: list[float] = []
    repeats = repeats or _repeats(device)
    while len(times) <= LEAST_RUNS or sum(times[1:]) < seconds:
        started = time.perf_counter()
        for _ in range(repeats):
            work()
        synchronize(device)
        times.append(time.perf_counter() - started)
        if sum(times[1:]) > max(seconds, LONG_RUN_SECONDS):
            break
    return [run / repeats for run in times]


def typical_seconds(
    work: Callable[[], object], device: torch.device, seconds: float, repeats: int = 0
) -> float:
    return median(_run_times(work, device, seconds, repeats)[1:])


@tuning_kernels()
def _convolution_flops(device: torch.device, precision: Precision) -> float:
    width, side = (32, 24) if device.type == "cpu" else (64, 64)
    with torch.random.fork_rng(devices=[]):
        layers = stack(width, width, (3, 3, 3), 2).to(device)
        features = torch.randn(2, side, side, side, width).to(device).movedim(-1, 1)
    features.requires_grad_()

    def step() -> None:
        with autocast(device, precision):
            result = layers(features)
        # Given to backward, a gradient would have torch import sympy.
        gradient = result.detach()
        result.register_hook(lambda _: gradient)
        result.sum().backward()

    flops = 3 * len(layers) * 2 * 27 * width * prod(features.shape)
    # The best run varies least between measurements, and so does the size of a plan.
    return flops / min(_run_times(step, device, DEVICE_SECONDS))


def _with_load(work: Callable[[], Measured | None]) -> tuple[Measured, bool]:
    """The result, and whether other programs took cores that ``work`` would have used."""

    def busy() -> float:
        times = psutil.cpu_times()
        return float(times.user + times.system + getattr(times, "nice", 0)) - time.process_time()

    started, before = time.perf_counter(), busy()
    result = work()
    others = (busy() - before) / (time.perf_counter() - started)
    threads = torch.get_num_threads()
    return result, others > (os.cpu_count() or 1) - threads + BUSY_SHARE * threads  # type: ignore[return-value]


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cores = min(torch.get_num_threads(), usable_cores())
    return "the Apple GPU" if device.type == "mps" else f"{cores} CPU core{'s' * (cores > 1)}"


def _memory_gb(device: torch.device) -> float:
    if device.type == "cuda":
        return float(torch.cuda.get_device_properties(device).total_memory / GB)
    return torch.mps.recommended_max_memory() / GB if device.type == "mps" else main_memory_gb()
