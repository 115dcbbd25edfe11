"""Time and memory of `predict` on a 512 x 512 x 600 CT with PET: python large_scan.py MODEL"""

import subprocess
import sys
from pathlib import Path

from commands import autogtv


def write_scan() -> None:
    """A trunk of 400 x 260 x 1200 mm, with one hot ball far from its middle."""
    import numpy as np

    from autogtv.geometry import Grid, Volume
    from autogtv.io.images import write_volume

    Path("large").mkdir(exist_ok=True)
    grids = Grid((600, 512, 512), (2, 1, 1)), Grid((400, 128, 128), (3, 4, 4))
    for number, (grid, values) in enumerate(
        zip(grids, ([-1000, 40, 35], [0, 0.6, 9]), strict=True)
    ):
        z, y, x = (
            i * side for i, side in zip(np.ogrid[grid.box.slices], grid.spacing, strict=True)
        )
        array = np.full(grid.shape, values[0], np.float32 if number else np.int16)
        array[:, (((y - 256) / 130) ** 2 + ((x - 256) / 200) ** 2 < 1)[0]] = values[1]
        array[(z - 250) ** 2 + (y - 230) ** 2 + (x - 340) ** 2 < 35**2] = values[2]
        write_volume(Path("large", f"scan_{number:04}.nii.gz"), Volume(array, grid))


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write_scan()
    else:  # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "write"], check=True)
        autogtv("predict", "-m", sys.argv[1], "-i", "large", "-o", "large_contours")
