"""Error and time of registration on moved copies of real CTs: python registration.py DATASET [N]"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from autogtv.geometry import Array, Grid, Volume
from autogtv.io.cases import read_single
from autogtv.registration.aligning import find_motion, judge_motion


class KnownMotion:
    """A turn of up to 10 degrees, a shift of up to 100 mm, and a neck that bends by up to 8."""

    def __init__(self, random: np.random.Generator, centre: Array) -> None:
        def direction() -> Array:
            vector = random.normal(size=3)
            return vector / np.linalg.norm(vector)

        self.centre = centre
        self.turn = Rotation.from_rotvec(direction() * random.uniform(5, 10), degrees=True)
        self.shift = direction() * random.uniform(50, 100)
        self.bend = direction() * np.radians(random.uniform(4, 8))

    def to_fixed(self, points: Array) -> Array:
        """The head turns about the middle of the neck, and the shoulders stay."""
        offsets = self.turn.apply(points - self.centre - self.shift)
        share = (1 + np.tanh(offsets[:, 2:] / 40)) / 2
        return self.centre + Rotation.from_rotvec(share * self.bend).apply(offsets)


def moved_copy(ct: Volume, motion: KnownMotion, random: np.random.Generator) -> Volume:
    """On another grid, 40 mm shorter at one end, with 20 HU of noise and a couch."""
    spacing = np.array([3.27, 1.95, 1.95])
    shape = np.array([round((ct.grid.extent[0] - 40) / spacing[0]), 256, 256])
    centre = ct.grid.centre + motion.shift + [0, 0, random.choice([-20, 20])]
    grid = Grid(tuple(shape), tuple(spacing), tuple(centre - ((shape - 1) / 2 * spacing)[::-1]))
    points = grid.to_patient(np.indices(shape).reshape(3, -1).T)
    places = ct.grid.to_index(motion.to_fixed(points)).T
    values = map_coordinates(ct.array, places, np.float32, 1, cval=-1000).reshape(shape)
    back = np.flatnonzero((values > -500).any(axis=(0, 2)))[-1]
    values[:, back + 1 : back + 3, 20:-20] = 200
    return Volume(values + random.normal(0, 20, shape).astype(np.float32), grid)


def cut_to_body(ct: Volume) -> Volume:
    """Cut along z to the body, so that the scan ends where its anatomy does."""
    ct = ct.axial()
    filled = np.flatnonzero((ct.array > -500).any(axis=(1, 2)))
    box = ct.grid.box
    return ct.crop(type(box)((filled[0], 0, 0), (filled[-1] + 1, *box.stop[1:])))


def measure(path: Path, seed: int) -> tuple[float, float, float, list[str]]:
    """Mean and 95th percentile of the error in the body that both show, seconds, and flags."""
    random, fixed = np.random.default_rng(seed), cut_to_body(read_single(path))
    known = KnownMotion(random, fixed.grid.centre)
    moving = moved_copy(fixed, known, random)
    started = time.monotonic()
    pair = ("CT", fixed), ("CT", moving)
    found = find_motion(pair)
    flags = list(judge_motion(found, pair, stated=False))
    seconds = time.monotonic() - started
    points = moving.grid.to_patient(random.permutation(np.argwhere(moving.array > -200))[:5000])
    truth = known.to_fixed(points)
    body = map_coordinates(fixed.array, fixed.grid.to_index(truth).T, order=0, cval=-1000) > -200
    errors = np.linalg.norm(found.apply(truth[body]) - points[body], axis=1)
    return errors.mean(), np.percentile(errors, 95), seconds, flags


def main(dataset: str, count: str = "10", part: str = "imagesTs") -> None:
    rows = []
    for seed, path in enumerate(sorted(Path(dataset, part).iterdir())[: int(count)]):
        *row, flags = measure(path, seed)
        rows.append(row)
        print(path.name, "mean {:.2f} mm, 95% {:.2f} mm, {:.1f} s".format(*row), *flags, flush=True)
    for name, values in (("mean", np.mean(rows, axis=0)), ("worst", np.max(rows, axis=0))):
        print(name, "of the cases: mean {:.2f} mm, 95% {:.2f} mm, {:.1f} s".format(*values))


if __name__ == "__main__":
    main(*sys.argv[1:])
