"""A self-configured plan for a data set and a budget. Benchmarks share what has been trained."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from commands import Measured, autogtv, measure

HIPPOCAMPUS, SARCOMA = "Task04_Hippocampus", "Dataset001_Sarcoma"
HEAD_AND_NECK = "Dataset002_HeadNeckTargets"


def read(path: Path | str) -> dict:
    return json.loads(Path(path).read_text())


@dataclass(frozen=True)
class Run:
    data: Path
    minutes: int
    device: str = "cpu"

    @property
    def configuration(self) -> str:
        return "3d_dense" if self.data.name == SARCOMA else "3d_unet"

    @property
    def project(self) -> Path:
        return Path(f"budget_{self.minutes}m" + "_cuda" * (self.device == "cuda"), self.data.name)

    @property
    def plan_file(self) -> Path:
        return self.project / "plans" / f"{self.configuration}.json"

    @property
    def model(self) -> Path:
        (folder,) = (self.project / "models").iterdir()
        return folder

    def plan(self) -> None:
        """Only once, since another timing would give other steps and so another model."""
        if not self.plan_file.exists():
            words = "--planner", self.configuration, "--budget", f"{self.minutes}m"
            place = "--device", self.device, "--workspace", self.project.parent
            autogtv("plan", self.data, *words, *place, quiet=True)

    def train(self, fold: int, *, one_core: bool = False) -> Measured | None:
        """None if the fold was finished before."""
        self.plan()
        if any(self.project.glob(f"models/*/fold_{fold}/validation.json")):
            return None
        words = self.configuration, fold, "-d", self.data.name, "--workspace", self.project.parent
        threads = {"OMP_NUM_THREADS": "1"} if one_core else {}
        return measure(sys.executable, "-m", "autogtv", "train", *words, env=threads, quiet=True)

    def folds(self) -> list[dict[str, list[str]]]:
        """As in nnU-Net's splits_final.json."""
        cases = [case["name"] for case in read(self.project / "fingerprint.json")["cases"]]
        planned = read(self.plan_file)["folds"]
        return [{side: [cases[n] for n in fold[side]] for side in fold} for fold in planned]

    def dice(self, *folds: int) -> dict[str, float]:
        """For each target, the mean over the folds' validation cases."""
        files = (self.model / f"fold_{fold}" / "validation.json" for fold in folds)
        cases = [case for file in files for case in read(file)["dice"].values()]
        return {name: fmean(c[name] for c in cases if c[name] is not None) for name in cases[0]}


def dice_text(dice: dict[str, float]) -> str:
    each = ", ".join(f"{name} {value:.4f}" for name, value in dice.items())
    return each + f", mean {fmean(dice.values()):.4f}" * (len(dice) > 1)
