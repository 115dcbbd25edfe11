"""`Predictor` with each network, on arrays from tiny to very large: python api.py

Each is trained for 30 s on generated necks, since what is skipped depends on the weights.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scans import generate, scan

import autogtv
from autogtv.geometry import Box, Volume
from autogtv.preprocessing.resampling import resample

NETWORKS = ("3d_dense", "3d_unet", "2d_ddnn")


def timed(work: Callable[[], object]) -> tuple[object, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def inputs() -> dict[str, tuple[list[Volume], Volume]]:
    """Channels and label, by a description."""
    ct, pet, label = scan(150)
    tumour = Box.around(label.array)
    middle = (tumour.start[0] + tumour.stop[0]) // 2
    found = {}
    for box in (tumour.grown((3, 22, 22)), Box((middle, 0, 0), (middle + 1, 512, 512))):
        part = ct.crop(box)
        found[part.grid.shape] = (
            [part, Volume(resample(pet, part.grid), part.grid)],
            label.crop(box),
        )
    found[ct.grid.shape] = [ct, pet], label
    *channels, label = scan(1000)
    found[label.grid.shape] = channels, label
    return {" x ".join(map(str, shape[::-1])): given for shape, given in found.items()}


def main() -> None:
    data = generate("training", "Dataset001_Necks", 220, 6)
    _, seconds = timed(partial(autogtv.plan_dataset, data, budget=30, planners=NETWORKS))
    print(f"plan_dataset: {seconds:.1f} s")
    scans = inputs()
    for network in NETWORKS:
        trained, training = timed(partial(autogtv.train, network, "all"))
        predictor, loading = timed(partial(autogtv.Predictor, trained.model))
        print(f"{network}: train {training:.1f} s, Predictor {loading:.2f} s")
        for size, (channels, label) in scans.items():
            contour, seconds = timed(partial(predictor.contour, channels))
            drawn = contour.labels.array
            dice = 2 * np.count_nonzero(drawn & label.array) / (drawn.sum() + label.array.sum())
            print(f"  {size}: {seconds:.2f} s, Dice {dice:.2f}", flush=True)


if __name__ == "__main__":
    main()
