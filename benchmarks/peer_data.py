"""Copies of the three data sets that both tools read: python peer_data.py DATA

nnU-Net needs every channel on one grid, and its own layout.
"""

import json
import shutil
import sys
from pathlib import Path

RAW = Path("nnUNet_raw")
SOURCES = {
    "Dataset004_Hippocampus": "Task04_Hippocampus",
    "Dataset001_Sarcoma": "Dataset001_Sarcoma",
    "Dataset002_HeadNeckTargets": "Dataset002_HeadNeckTargets",
}


def copy_dataset(source: Path, folder: Path) -> None:
    from autogtv.geometry import Volume
    from autogtv.io.cases import group_into_cases, listing
    from autogtv.io.datasets import open_dataset
    from autogtv.io.images import write_volume
    from autogtv.preprocessing.resampling import resample

    data = open_dataset(source)
    channels = dict(enumerate(data.channels))
    tests = group_into_cases(listing(source / "imagesTs"), len(channels))
    for part, cases in (("Tr", data.cases), ("Ts", tests)):
        (folder / f"images{part}").mkdir(parents=True)
        for case in cases:
            first, *others = case.read(channels, len(channels))
            others = [Volume(resample(other, first.grid), first.grid) for other in others]
            for number, volume in enumerate([first, *others]):
                path = folder / f"images{part}" / f"{case.name}_{number:04}.nii.gz"
                write_volume(path, volume, like=case.file_of(0))
    for name in ("labelsTr", "labelsTs", "splits_final.json"):
        if (source / name).exists():
            (folder / name).symlink_to((source / name).resolve())
    labels = {t.name: list(t.values) if len(t.values) > 1 else t.values[0] for t in data.targets}
    described = {
        "channel_names": channels,
        "labels": {"background": 0} | labels,
        "numTraining": len(data.cases),
        "file_ending": ".nii.gz",
    }
    if any(len(target.values) > 1 for target in data.targets):
        described["regions_class_order"] = [target.written_as for target in data.targets]
    (folder / "dataset.json").write_text(json.dumps(described))


if __name__ == "__main__":
    for name, source in SOURCES.items():
        if not (RAW / name / "dataset.json").exists():
            shutil.rmtree(RAW / name, ignore_errors=True)
            copy_dataset(Path(sys.argv[1], source), RAW / name)
