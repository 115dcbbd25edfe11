"""Incomplete labels and fine-tuning on the head-and-neck data: python transfer.py DATA"""

import json
import sys
from pathlib import Path
from statistics import fmean

from commands import autogtv

FEW_CASES, TUNING_BUDGET = 10, "2m"


def organ_scores(workspace: str) -> dict:
    (path,) = Path(workspace).glob("*/models/*/fold_0/validation.json")
    return json.loads(path.read_text())["dice"]


def compare_organs(masked_workspace: str, plain_workspace: str) -> None:
    """Both on the validation cases in which each organ was contoured."""
    masked, plain = organ_scores(masked_workspace), organ_scores(plain_workspace)
    for organ in next(iter(masked.values())):
        cases = [case for case in masked if masked[case][organ] is not None]
        means = [fmean(scores[case][organ] for case in cases) for scores in (masked, plain)]
        print(organ, len(cases), "cases: not contoured {:.3f}, background {:.3f}".format(*means))


def few_cases(targets: Path) -> Path:
    """The first training cases by name."""
    folder, described = (
        Path("Dataset005_FewTargets"),
        json.loads((targets / "dataset.json").read_text()),
    )
    labels = sorted((targets / "labelsTr").absolute().iterdir())[:FEW_CASES]
    listed = {
        name: {
            "images": [str(label.parents[1] / f"imagesTr/{name}_0000.nii.gz")],
            "label": str(label),
        }
        for label in labels
        for name in [label.name.removesuffix(".nii.gz")]
    }
    folder.mkdir(exist_ok=True)
    (folder / "dataset.json").write_text(
        json.dumps(described | {"dataset": listed, "numTraining": FEW_CASES})
    )
    return folder


def main(data: str) -> None:
    organs, targets = (
        Path(data, "Dataset003_HeadNeckOrgans"),
        Path(data, "Dataset002_HeadNeckTargets"),
    )
    for workspace, incomplete in (("masked", "all"), ("plain", "none")):
        options = "--planner", "3d_unet", "--budget", "5m", "--incomplete", incomplete
        autogtv("plan", organs, *options, "--workspace", workspace)
        autogtv("train", "3d_unet", 0, "--workspace", workspace)
    compare_organs("masked", "plain")
    for name, options in (
        ("3d_unet", ("--planner", "3d_unet")),
        ("3d_unet_tuned", ("--pretrained", "masked")),
    ):
        autogtv("plan", few_cases(targets), *options, "--budget", TUNING_BUDGET)
        autogtv("train", name, "all")
        autogtv("predict", "-c", name, "-i", targets / "imagesTs", "-o", name)
    autogtv("evaluate", targets / "labelsTs", "3d_unet_tuned", "3d_unet")


if __name__ == "__main__":
    main(*sys.argv[1:])
