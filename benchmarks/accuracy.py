"""Dice, time and memory of fold 0: python accuracy.py DATASET CONFIG [BUDGET]"""

import json
import sys
from pathlib import Path

from commands import autogtv


def main(dataset: str, configuration: str, budget: str = "5m") -> None:
    folder = Path(dataset)
    autogtv("plan", folder, "--planner", configuration, "--budget", budget, "--remeasure")
    plan = Path("autogtv_workspace", folder.name, "plans", f"{configuration}.json")
    print("estimate:", json.loads(plan.read_text())["estimate"])
    autogtv("train", configuration, 0)
    if (folder / "labelsTs").is_dir():
        contours = f"{folder.name}_{configuration}"
        autogtv("predict", "-c", configuration, "-o", contours)
        autogtv("evaluate", folder / "labelsTs", contours, "-o", f"{contours}.json")


if __name__ == "__main__":
    main(*sys.argv[1:])
