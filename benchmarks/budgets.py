"""Dice for the compute: python budgets.py DATA [--side-by-side]

Cross-validates at the goal's budget, trains fold 0 for 1, 5 and 20 minutes, scores the test
patients last, and draws dice_against_time.png. Run again, it goes on where it stopped.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from commands import autogtv
from dice_picture import draw
from runs import HEAD_AND_NECK, HIPPOCAMPUS, SARCOMA, Run, dice_text, read

CURVE_MINUTES = (1, 5, 20)
# The minutes of a fold, and how many folds.
GOALS = {HIPPOCAMPUS: (10, 5), SARCOMA: (5, 5), HEAD_AND_NECK: (5, 5)}


def score_test_patients(run: Run) -> dict[str, float]:
    contours = run.project / "test"
    if not contours.with_suffix(".json").exists():
        autogtv("predict", "-m", run.model, "-i", run.data / "imagesTs", "-o", contours, quiet=True)
        autogtv("evaluate", run.data / "labelsTs", contours, "-o", f"{contours}.json", quiet=True)
    summary = read(f"{contours}.json")
    return {name: summary["mean"][key]["Dice"] for key, name in summary["labels"].items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--side-by-side",
        action="store_true",
        help="train the steps that were planned for all cores on one each, which ends sooner",
    )
    given = parser.parse_args()
    goals = {
        Run(given.data / name, minutes): range(folds) for name, (minutes, folds) in GOALS.items()
    }
    curves = {
        goal: [Run(goal.data, minutes) for minutes in sorted({*CURVE_MINUTES, goal.minutes})]
        for goal in goals
    }
    jobs = [(run, f) for runs in curves.values() for run in runs for f in goals.get(run, [0])]
    for run, _ in jobs:
        run.plan()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0)) if given.side_by_side else 1) as pool:
        times = pool.map(lambda job: job[0].train(job[1], one_core=given.side_by_side), jobs)
        for (run, fold), took in zip(jobs, times, strict=True):
            title = f"{run.data.name}, {run.minutes} min, fold {fold}"
            print(f"{title}: {dice_text(run.dice(fold))}" + f"; {took}" * bool(took), flush=True)
    for run, folds in goals.items():
        print(f"{run.data.name}, {len(folds)} fold(s): {dice_text(run.dice(*folds))}")
        if (run.data / "labelsTs").is_dir():
            print(f"{run.data.name}, test patients: {dice_text(score_test_patients(run))}")
    draw(
        {
            goal.data.name: {60 * run.minutes: fmean(run.dice(0).values()) for run in runs}
            for goal, runs in curves.items()
        }
    )


if __name__ == "__main__":
    main()
