"""Small generated scans, written with SimpleITK so that our own writer is not the oracle."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from autogtv.geometry import Grid, Volume
from autogtv.io.itk import to_itk
from autogtv.plan import Channel, Level, NetworkSpec, Plan, Window
from autogtv.targets import Target

ROOT = Path(__file__).parent.parent
REAL_DATA = ROOT.parent / "shared" / "data"

TINY_RECIPE = """
spacing = [4, 4, 4]
patch_size = [16, 16, 16]
batch_size = 2
steps = 150

[network]
family = "unet"
sizes = [{ widths = [8, 16], layers = [1, 1] }]
"""

CT_GRID = Grid((20, 32, 28), (4.0, 2.5, 3.0), (-40.0, -38.0, 100.0))
PET_GRID = Grid((18, 18, 20), (5.0, 5.0, 5.0), (-46.0, -42.0, 96.0))


def distance(grid, point):
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    return np.linalg.norm(points - point, axis=-1)


def ball_scan(seed, ct_grid=CT_GRID, pet_grid=PET_GRID, centres=None, radius=None):
    """CT, PET and label of a round body with hot balls in it."""
    random = np.random.default_rng(seed)
    middle = CT_GRID.centre
    centres = [middle + random.uniform(-12, 12, 3)] if centres is None else middle + centres
    radius = radius or random.uniform(9, 14)

    def depth(grid):
        return radius - np.min([distance(grid, centre) for centre in centres], axis=0)

    ct = np.where(distance(ct_grid, middle) < 37, 30, -1000) + random.normal(0, 8, ct_grid.shape)
    pet = (distance(pet_grid, middle) < 37) + 7 * np.clip(0.5 + depth(pet_grid) / 5, 0, 1)
    pet = pet * random.uniform(0.97, 1.03, pet_grid.shape)
    return (
        Volume(ct.astype(np.int16), ct_grid),
        Volume(pet.astype(np.float32), pet_grid),
        Volume((depth(ct_grid) > 0).astype(np.uint8), ct_grid),
    )


def save(path, volume):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(to_itk(volume), str(path))
    return Path(path)


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))


def write_case(folder, name, scan, part="Tr"):
    for number, volume in enumerate(scan[:-1]):
        save(folder / f"images{part}" / f"{name}_{number:04}.nii.gz", volume)
    save(folder / f"labels{part}" / f"{name}.nii.gz", scan[-1])


def describe(folder, **changes):
    content = {"channel_names": {"0": "CT", "1": "PET"}, "labels": {"background": 0, "GTV": 1}}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "dataset.json").write_text(json.dumps(content | changes))


def write_dataset(folder, cases=6):
    for number in range(cases):
        write_case(folder, f"case{number}", ball_scan(number))
    for number in range(2):
        write_case(folder, f"new{number}", ball_scan(100 + number), "Ts")
    describe(folder)
    return folder


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def centroid(volume):
    return volume.grid.to_patient(np.argwhere(volume.array).mean(axis=0))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command(*words):
    return [sys.executable, "-m", "autogtv", *map(str, words)]


def run(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, check=False, **options)


def small_plan(family="unet", slice_axis=None, **changes):
    stride = tuple(1 if axis == slice_axis else 2 for axis in "zyx")
    levels = [Level(width=8, layers=2, kernel=(3, 3, 3), stride=s) for s in ((1, 1, 1), stride)]
    window = Window(low=0, high=1, curve="linear")
    plan = {
        "name": "small",
        "dataset": "none",
        "spacing": (1, 1, 1),
        "patch_size": tuple(1 if axis == slice_axis else 16 for axis in "zyx"),
        "batch_size": 2,
        "steps": 10,
        "channels": [
            Channel(
                name="MR",
                number=0,
                modality="MR",
                units="arbitrary",
                z_score=True,
                windows=[window],
            )
        ],
        "targets": [Target(name="GTV", values=[1], written_as=1)],
        "network": NetworkSpec(family=family, slice_axis=slice_axis, levels=levels),
    }
    return Plan(**plan | changes)
