"""Writes 50 pairs of 512 x 512 x 150 label files into ./reference and ./predicted."""

from pathlib import Path

import numpy as np
from scipy.ndimage import zoom

from autogtv.geometry import Grid, Volume
from autogtv.io.images import write_volume

PAIRS, SHAPE, SPACING = 50, (150, 512, 512), (2.5, 1.0, 1.0)


def write_pairs() -> None:
    """A rough CTV of about 600 cm3 around a GTV, three nodes, and stray voxels in far corners."""
    z, y, x = np.ogrid[-100:100:2.5, -100:100, -100:100]
    for number in range(PAIRS):
        random = np.random.default_rng(number)
        for side in ("reference", "predicted"):
            rough = zoom(random.normal(0, 3, (8, 10, 10)), (10, 20, 20), order=1)
            away = np.sqrt(z**2 + y**2 + (x - random.uniform(-4, 4)) ** 2) + rough
            labels = np.zeros(SHAPE, np.uint8)
            part = labels[35:115, 156:356, 156:356]
            part[...] = (away < 52).astype(np.uint8) + (away < 22)
            for height in (-50, 0, 50):
                part[np.sqrt((z - height) ** 2 + y**2 + (x - 75) ** 2) + rough < 10] = 3
            labels[0, 0, 0] = labels[-1, -1, -1] = side == "predicted"
            Path(side).mkdir(exist_ok=True)
            write_volume(Path(side, f"{number}.nii.gz"), Volume(labels, Grid(SHAPE, SPACING)))


if __name__ == "__main__":
    write_pairs()
