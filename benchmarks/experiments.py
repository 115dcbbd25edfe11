"""The papers' comparisons with budget-sized networks: python experiments.py DATA_FOLDER

Each data set's report then holds the tables. This also prints paired tests, and how well the folds'
disagreement ranks the bad cases among patients that no fold has seen.
"""

import json
import sys
from pathlib import Path

from commands import autogtv

SARCOMA, HEAD_NECK = "Dataset001_Sarcoma", "Dataset002_HeadNeckTargets"


def compare(dataset: Path, configurations: list[str]) -> None:
    work = Path("autogtv_workspace", dataset.name)
    models = [max(work.glob(f"models/{name}-*"), key=_changed) for name in configurations]
    tested = [max(work.glob(f"held_out/{model.name}-*"), key=_changed) for model in models]
    for name, folders in (("validation", models), ("held_out", tested)):
        output = f"{dataset.name}_{name}.json"
        autogtv("evaluate", dataset / "labelsTr", *folders, "--partial", "-o", output)


def rank_by_disagreement(dataset: Path, configuration: str) -> None:
    folder = Path(f"{dataset.name}_unseen")
    for part, cases in (("Tr", ["--held-out"]), ("Ts", [])):
        autogtv("predict", "-c", configuration, *cases, "-o", folder / part)
        labels = dataset / f"labels{part}"
        autogtv("evaluate", labels, folder / part, "--partial", "-o", folder / f"{part}.json")
    from scipy.stats import spearmanr

    scores = []
    for part in ("Tr", "Ts"):
        for case in json.loads((folder / f"{part}.json").read_text())["metric_per_case"]:
            notes = json.loads(
                Path(case["prediction_file"].replace(".nii.gz", ".json")).read_text()
            )
            dice = [metrics["Dice"] for metrics in case["metrics"].values()]
            flagged = any(flag["kind"] == "disagreement" for flag in notes["flags"])
            scores.append((notes["disagreement"] or 0.0, sum(dice) / len(dice), flagged))
    disagreement, dice, flagged = zip(*sorted(scores, reverse=True), strict=True)
    quarter, result = len(dice) // 4, spearmanr(disagreement, dice)
    worst_found = sum(value <= sorted(dice)[quarter - 1] for value in dice[:quarter])
    print(
        f"{dataset.name}: {len(dice)} unseen cases, Spearman {result.statistic:.2f} "
        f"(p = {result.pvalue:.2g}); the {quarter} of most disagreement have Dice "
        f"{sum(dice[:quarter]) / quarter:.3f} and hold {worst_found} of the {quarter} worst; the "
        f"others have {sum(dice[quarter:]) / (len(dice) - quarter):.3f}; {sum(flagged)} flagged",
        flush=True,
    )


def _changed(path: Path) -> float:
    return path.stat().st_mtime


def main(data: Path) -> None:
    sarcoma, head_neck = data / SARCOMA, data / HEAD_NECK
    dense = ["--planner", "3d_dense", "--budget", "40s", "--holdout", "30%"]
    autogtv("plan", sarcoma, *dense, "--planner", "3d_unet")
    for channel in ("PET", "CT"):
        autogtv("plan", sarcoma, *dense, "--channels", channel)
    configurations = ["3d_dense", "3d_dense_PET", "3d_dense_CT", "3d_unet"]
    for name in configurations:
        autogtv("train", name)
    autogtv("select")
    autogtv("report")
    compare(sarcoma, configurations)
    rank_by_disagreement(sarcoma, "3d_dense")

    planners = ["--planner", "2d_ddnn", "--planner", "2d_vgg16"]
    autogtv("plan", head_neck, *planners, "--budget", "59s", "--holdout", "20%")
    for name in ("2d_ddnn", "2d_vgg16"):
        autogtv("train", name)
    autogtv("select")
    autogtv("report")
    compare(head_neck, ["2d_ddnn", "2d_vgg16"])
    rank_by_disagreement(head_neck, "2d_ddnn")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
