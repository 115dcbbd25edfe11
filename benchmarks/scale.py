"""Time and memory at the usual size and at ten times that: python scale.py HIPPOCAMPUS MODEL

MODEL is a PET/CT model, such as the one that large_scan.py trains.
"""

import json
import subprocess
import sys
from pathlib import Path

from commands import autogtv
from scans import generate

RECIPE = """
based_on = "3d_unet"
steps = 30
patch_size = [32, 48, 32]
batch_size = 2
inference = { mirror_axes = [] }
"""


def write_cases(source: str, folder: str, count: str) -> None:
    """Copies of the hippocampus cases, each with other noise so that it counts as a patient."""
    import numpy as np

    from autogtv.geometry import Volume
    from autogtv.io.cases import read_single
    from autogtv.io.datasets import open_dataset
    from autogtv.io.images import write_volume

    cases, random, listed = open_dataset(Path(source)).cases, np.random.default_rng(0), {}
    Path(folder).mkdir()
    for number in range(int(count)):
        case = cases[number % len(cases)]
        scan = read_single(case.files[0])
        noisy = scan.array * random.uniform(0.99, 1.01, scan.grid.shape)
        write_volume(Path(folder, f"{number}.nii.gz"), Volume(noisy.astype(np.float32), scan.grid))
        listed[f"c{number}"] = {
            "images": [f"{number}.nii.gz"],
            "label": str(case.label_file.absolute()),
        }
    described = {"channel_names": {"0": "MR"}, "labels": {"background": 0, "A": 1, "P": 2}}
    Path(folder, "dataset.json").write_text(json.dumps(described | {"dataset": listed}))


def twenty_classes(model: str) -> None:
    """An untrained model whose 20 targets may each lie anywhere: the worst case for memory."""
    from autogtv.model_folder import ModelFolder
    from autogtv.networks.segmenter import Segmenter
    from autogtv.networks.weights import save_tensors
    from autogtv.stored_models import open_model
    from autogtv.targets import Target

    targets = [Target(name=f"T{n}", values=(n,), written_as=n) for n in range(1, 21)]
    plan = open_model(Path(model)).members[0].plan.changed(targets=targets, region={})
    network, folder = Segmenter(plan), ModelFolder(Path("twenty"))
    network.network.head.bias.data.fill_(-1)
    plan.changed(inference=plan.inference.changed(mirror_axes=(), tile_step=1)).save(
        folder.plan_file
    )
    save_tensors(folder.fold(0).weights, network.state_dict(), plan=plan.digest)


def main(hippocampus: str, model: str) -> None:
    Path("short.toml").write_text(RECIPE)
    for count in (250, 2500):
        folder = f"Dataset{count:04}_Copies"
        if not Path(folder).exists():
            subprocess.run(
                [sys.executable, __file__, "write_cases", hippocampus, folder, str(count)],
                check=True,
            )
        for words in (
            ("plan", folder, "--planner", "short.toml"),
            ("train", "short", 0),
            ("select",),
        ):
            print(f"{words[0]}, {count} cases: {autogtv(*words, quiet=True)}", flush=True)
    for slices in (150, 1500):
        words = "-m", model, "-i", generate("nifti", f"nifti{slices}", slices), "--whole-scan"
        measured = autogtv("predict", *words, "-o", "out", "--overwrite", quiet=True)
        print(f"predict, {slices} slices: {measured}", flush=True)
    subprocess.run([sys.executable, __file__, "twenty_classes", model], check=True)
    words = "-m", "twenty", "-i", generate("nifti", "nifti600", 600), "-o", "out20", "--overwrite"
    print(f"predict, 600 slices, 20 classes: {autogtv('predict', *words, quiet=True)}")


if __name__ == "__main__":
    steps = {"write_cases": write_cases, "twenty_classes": twenty_classes}
    steps[sys.argv[1]](*sys.argv[2:]) if sys.argv[1] in steps else main(*sys.argv[1:])
