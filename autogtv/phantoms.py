"""Head-and-neck PET/CT phantoms: simple shapes for trying the software, with no patient in them."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from autogtv.geometry import Array, Floats, Grid, Volume, floats

PRIMARY, NODES = 1, 2
SHARE_WITH_NODES = 0.6
PET_BLUR_MM = 3.0


@dataclass(frozen=True)
class Phantom:
    ct: Volume
    pet: Volume
    labels: Volume


class _Canvas:
    """Paints ellipsoids, given in patient millimetres (left, back, up) about the throat."""

    def __init__(self, grid: Grid, scale: float) -> None:
        self.points = np.moveaxis(
            grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0
        )
        self.points = (self.points / scale).astype(np.float32)
        self.hu = np.full(grid.shape, -1000, np.float32)
        self.suv = np.zeros(grid.shape, np.float32)
        self.labels = np.zeros(grid.shape, np.uint8)

    def paint(self, centre: Floats, radii: Floats, hu: float, suv: float, label: int = 0) -> Array:
        parts = zip(self.points, centre, radii, strict=True)
        inside: Array = np.sum([((axis - c) / r) ** 2 for axis, c, r in parts], axis=0) <= 1
        self.hu[inside], self.suv[inside], self.labels[inside] = hu, suv, label
        return inside


def make_phantom(seed: int) -> Phantom:
    """A primary beside the airway, nodes in some, and a brain as hot as either but no target."""
    random = np.random.default_rng(seed)
    corner = np.array([-110.0, -110.0, -95.0]) + random.uniform(-8, 8, 3)
    ct_grid = Grid((76, 88, 88), (3.0, 2.5, 2.5), floats(corner))
    pet_grid = Grid((60, 50, 50), (4.0, 4.8, 4.8), floats(corner - random.uniform(2, 6, 3)))
    canvas = _Canvas(ct_grid, random.uniform(0.92, 1.05))
    _paint_anatomy(canvas, random)
    _paint_tumours(canvas, random)

    ct = gaussian_filter(canvas.hu, 0.5) + random.normal(0, 10, ct_grid.shape)
    blurred = gaussian_filter(canvas.suv, PET_BLUR_MM / np.array(ct_grid.spacing))
    places = ct_grid.to_index(pet_grid.to_patient(np.moveaxis(np.indices(pet_grid.shape), 0, -1)))
    pet = map_coordinates(blurred, np.moveaxis(places, -1, 0), order=1)
    pet = np.maximum(0, pet + random.normal(0, 0.1, pet.shape) * np.sqrt(pet))
    return Phantom(
        Volume(np.rint(ct).astype(np.int16), ct_grid),
        Volume(pet.astype(np.float32), pet_grid),
        Volume(canvas.labels, ct_grid),
    )


def _paint_anatomy(canvas: _Canvas, random: np.random.Generator) -> None:
    muscle = random.uniform(0.6, 1.1)
    canvas.paint((0, 20, -110), (170, 65, 50), 40, muscle)  # shoulders
    canvas.paint((0, 10, -40), (62, 62, 140), -90, 0.3)  # the neck's fat
    canvas.paint((0, 10, -40), (56, 56, 135), 45, muscle)  # neck
    canvas.paint((0, 0, 60), (72, 88, 72), 40, muscle)  # head
    canvas.paint((0, 32, -40), (13, 13, 100), 550, muscle)  # spine
    canvas.paint((0, 8, 82), (64, 74, 46), 900, 0.4)  # skull
    canvas.paint((0, 8, 82), (57, 67, 39), 32, random.uniform(6, 10))  # brain
    canvas.paint((0, -14, -35), (9, 8, 70), -1000, 0)  # airway


def _paint_tumours(canvas: _Canvas, random: np.random.Generator) -> None:
    side = random.choice([-1, 1])
    if random.random() < SHARE_WITH_NODES:
        for height in random.permutation([-50, -25, 0])[: random.integers(1, 4)]:
            flank = side if random.random() < 0.75 else -side
            centre = (flank * random.uniform(38, 43), random.uniform(10, 24), height)
            canvas.paint(centre, floats(random.uniform(7, 11, 3)), 60, random.uniform(5, 10), NODES)
    middle = np.array(
        [side * random.uniform(4, 12), random.uniform(-22, -10), random.uniform(-30, 8)]
    )
    uptake = random.uniform(7, 14)
    for _ in range(3):
        lobe = floats(middle + random.uniform(-5, 5, 3))
        canvas.paint(lobe, floats(random.uniform(8, 15, 3)), 65, uptake, PRIMARY)
