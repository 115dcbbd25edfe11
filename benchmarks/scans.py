"""Generated full-size scans, written in a process of their own to keep the caller small."""

import json
import subprocess
import sys
from pathlib import Path


def generate(kind: str, folder: str, slices: int, count: int = 1) -> Path:
    """``kind`` is nifti, dicom, or training for a data set's two folders."""
    if not Path(folder).exists():
        subprocess.run(
            [sys.executable, __file__, kind, folder, str(slices), str(count)], check=True
        )
    return Path(folder)


def scan(slices: int, seed: int = 0) -> tuple:
    """CT of 512 x 512 x ``slices`` at 1 x 1 x 2 mm, PET and label.

    A head on a trunk with lungs, on a couch, with noise as in a real scan and one hot ball in the
    neck.
    """
    import numpy as np

    from autogtv.geometry import Grid, Volume

    random, volumes = np.random.default_rng(seed), []
    place = random.normal([0, 0, -200], 8)
    for shape, spacing in (
        ((slices, 512, 512), (2, 1, 1)),
        ((slices * 2 // 3, 128, 128), (3, 4, 4)),
    ):
        grid = Grid(shape, spacing, (-255.5, -255.5, 20 - shape[0] * spacing[0]))
        z, y, x = (
            (i * side + start).astype(np.float32)
            for i, side, start in zip(
                np.ogrid[grid.box.slices], spacing, grid.origin[::-1], strict=True
            )
        )

        def inside(centre: tuple, radii: tuple, axes: tuple = (x, y, z)) -> np.ndarray:
            return sum(((a - c) / r) ** 2 for a, c, r in zip(axes, centre, radii, strict=True)) < 1

        body = inside((0, 0, -110), (75, 95, 110)) | inside((0, 10, -220), (58, 58, 80))
        body |= inside((0, 0, z), (200, 120, 1)) & (z < -250)
        lungs = inside((-85, 0, -400), (60, 80, 120)) | inside((85, 0, -400), (60, 80, 120))
        tumour = inside(tuple(place.tolist()), (25, 25, 25))
        noise = random.standard_normal(shape, np.float32)
        if volumes:
            uptake = (body - np.float32(0.6) * lungs + np.float32(9) * tumour) * (
                0.8 + 0.12 * noise
            )
            volumes.append(Volume(uptake + 0.004 * np.abs(noise), grid))
            continue
        hu = np.where(body, np.int16(40), np.int16(-1000))
        hu[inside((0, 0, -75), (64, 82, 68)) & ~inside((0, 0, -75), (57, 75, 61))] = 650
        hu[lungs], hu[:, 378:381, 20:-20] = -820, 200
        hu += (noise * np.where(body, np.float32(15), np.float32(4))).astype(np.int16)
        volumes.append(Volume(hu, grid))
        label = Volume(tumour.view(np.uint8), grid)
    return *volumes, label


def write(kind: str, folder: Path, slices: int, count: int) -> None:
    from autogtv.dicom.image_writer import write_series
    from autogtv.dicom.patient import Patient
    from autogtv.dicom.structure_set_writer import write_structure_set
    from autogtv.io.images import write_volume
    from autogtv.targets import Target

    folder.mkdir(parents=True)
    if kind == "training":
        for part in ("imagesTr", "labelsTr"):
            (folder / part).mkdir()
        described = {
            "channel_names": {"0": "CT", "1": "PET"},
            "labels": {"background": 0, "GTV": 1},
        }
        (folder / "dataset.json").write_text(json.dumps(described))
        for n in range(count):
            stems = f"imagesTr/case{n}_0000", f"imagesTr/case{n}_0001", f"labelsTr/case{n}"
            for stem, volume in zip(stems, scan(slices, 1 + n), strict=True):
                write_volume(folder / f"{stem}.nii.gz", volume)
        return
    ct, pet, label = scan(slices)
    for name in (f"scan{number}" for number in range(count)):
        if kind == "nifti":
            for channel, volume in enumerate((ct, pet)):
                write_volume(folder / f"{name}_{channel:04}.nii.gz", volume)
            continue
        write_series(folder / name / "CT", ct, "CT", name)
        write_series(folder / name / "PET", pet, "PT", name)
        (series,) = Patient.read(name, sorted((folder / name / "CT").iterdir())).series
        targets = [Target(name="GTV", values=(1,), written_as=1)]
        write_structure_set(folder / name / "RS.dcm", series, label.array, targets, maker="phantom")


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
