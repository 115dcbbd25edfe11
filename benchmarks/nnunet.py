"""autogtv and nnU-Net in turn, on the same files: python nnunet.py DATA [STAGE]... [--device cuda]

DATA holds Task04_Hippocampus, Dataset001_Sarcoma and Dataset002_HeadNeckTargets.
"""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, prod
from pathlib import Path
from statistics import fmean

from commands import Measured, autogtv, compare, measure
from dice_picture import PEER_POINTS
from peer_data import RAW, SOURCES
from peers import PEER_SCRIPTS, peer_program
from runs import Run, dice_text, read
from scans import generate

HERE = Path(__file__).parent
HIPPOCAMPUS, SARCOMA, _ = SOURCES
CORES = len(os.sched_getaffinity(0))
PREPARED, RESULTS, WORKSPACE = (
    Path("nnUNet_preprocessed"),
    Path("nnUNet_results"),
    Path("autogtv_workspace"),
)
BRIEF_STEPS = 200
PEER_PASSES = 5 * 8
LARGE_SCAN_MM = (300, 512, 512)


@dataclass(frozen=True)
class Bench:
    data: Path
    device: str
    minutes: int
    sets: Sequence[str]
    timed: dict[str, dict] = field(default_factory=dict)

    def run(self, name: str) -> Run:
        return Run(self.data / SOURCES[name], self.minutes, self.device)

    def peer(self, program: str, *words: object) -> Measured:
        folders = {path.name: str(path.absolute()) for path in (RAW, PREPARED, RESULTS)}
        cores = dict.fromkeys(("nnUNet_def_n_proc", "nnUNet_n_proc_DA"), str(CORES))
        return measure(peer_program(program), *words, env=folders | cores, quiet=True)

    def peer_part(
        self, part: str, name: str, argument: object = "", folds: Sequence[dict] = ()
    ) -> Measured:
        if not (PREPARED / name / "nnUNetPlans.json").exists():
            self.peer_plan(name)
        if folds:
            (PREPARED / name / "splits_final.json").write_text(json.dumps(folds))
        return self.peer(
            "python", PEER_SCRIPTS / "nnunet_parts.py", part, name, self.device, argument
        )

    def peer_plan(self, name: str) -> Measured:
        shutil.rmtree(PREPARED / name, ignore_errors=True)
        words = "-d", name[7:10], "--verify_dataset_integrity", "-c", "2d", "3d_fullres"
        return self.peer(
            "nnUNetv2_plan_and_preprocess", *words, "-np", CORES, CORES, "-npfp", CORES
        )

    def peer_steps(self, name: str) -> dict:
        if name not in self.timed:
            self.peer_part("step", name, "theirs.json")
            self.timed[name] = read("theirs.json")
        return self.timed[name]

    def our_plan(self, name: str, *words: object) -> Measured:
        return autogtv("plan", RAW / name, "--device", self.device, *words, quiet=True)

    def our_steps(self, plan: Path, *words: str) -> dict:
        measure(sys.executable, HERE / "steps.py", plan, self.device, "ours.json", *words)
        return read("ours.json")

    def recipe_like_theirs(self, name: str, extra: str = "") -> Path:
        """Their widths, depth, spacing, patch and batch. Our rules give the same strides."""
        theirs = read(PREPARED / name / "nnUNetPlans.json")["configurations"]["3d_fullres"]
        network = theirs["architecture"]["arch_kwargs"]
        path = Path("like_theirs.toml")
        path.write_text(
            "".join(f"{key} = {theirs[key]}\n" for key in ("spacing", "patch_size", "batch_size"))
            + f'{extra}\n[network]\nfamily = "unet"\nsizes = [{{ widths = '
            f"{network['features_per_stage']}, layers = {network['n_conv_per_stage']} }}]\n"
        )
        return path


def check_found(contours: str) -> None:
    """A model that finds nothing would skip almost everything."""
    autogtv("evaluate", contours, contours, "--overlap-only", "-o", "found.json", quiet=True)
    if not all(case["metrics"]["1"]["n_pred"] for case in read("found.json")["metric_per_case"]):
        sys.exit(f"a contour in {contours} is empty, so its time means nothing")


def help_stage(bench: Bench) -> None:
    compare("--help", autogtv("--help", quiet=True), bench.peer("nnUNetv2_predict", "--help"))


def plan_stage(bench: Bench) -> None:
    for name in bench.sets:
        theirs = bench.peer_plan(name)
        for note, words in (("first use", ["--remeasure"]), ("timings kept", [])):
            shutil.rmtree(WORKSPACE / name, ignore_errors=True)
            compare(f"plan {name}, {note}", bench.our_plan(name, *words), theirs)


def step_stage(bench: Bench) -> None:
    for name in (name for name in (HIPPOCAMPUS, SARCOMA) if name in bench.sets):
        theirs = bench.peer_steps(name)
        bench.our_plan(name, "--planner", bench.recipe_like_theirs(name), "--budget", "5m")
        path = WORKSPACE / name / "plans/like_theirs.json"
        plan = read(path)
        other = {"compiled": True} if bench.device == "cuda" else {"precision": "float32"}
        for variant in ({}, other):
            path.write_text(json.dumps(plan | variant))
            ours = bench.our_steps(path)
            for part in ("step", "forward"):
                print(
                    f"{part} {name} {variant or ''}: autogtv {ours[part]:.4f} s in "
                    f"{ours['precision']}, {ours[f'{part}_share']:.0%} of "
                    f"{ours['ceiling'] / 1e9:.0f} GFLOP/s; peer {theirs[part]:.4f} s; "
                    f"{theirs[part] / ours[part]:.1f} times faster",
                    flush=True,
                )
        if "loaded_step" in theirs:
            print(f"step {name}: peer {theirs['loaded_step']:.4f} s with its loader", flush=True)


def accuracy_stage(bench: Bench) -> None:
    """Fold 0 of the same split, with the same time to train."""
    for name in bench.sets:
        run, seconds = bench.run(name), 60 * bench.minutes
        ours = run.train(0)
        theirs = bench.peer_part("train", name, seconds, run.folds())
        (summary,) = (RESULTS / name).glob("*/fold_0/validation/summary.json")
        dice = read(summary)["foreground_mean"]["Dice"]
        print(
            f"train and validate {name}: autogtv Dice {fmean(run.dice(0).values()):.4f}, "
            f"{ours or 'trained before'}; peer Dice {dice:.4f}, {theirs}",
            flush=True,
        )
        points = read(PEER_POINTS) if PEER_POINTS.exists() else {}
        points[SOURCES[name]] = read(summary.parents[1] / "time.json") | {"dice": dice}
        PEER_POINTS.write_text(json.dumps(points))


def predict_stage(bench: Bench) -> None:
    """Both default plans. Ours is trained briefly, since what it skips depends on the weights."""
    bench.our_plan(SARCOMA, "--planner", "3d_dense")
    plans = WORKSPACE / SARCOMA / "plans"
    (plans / "brief.json").write_text(
        json.dumps(read(plans / "3d_dense.json") | {"steps": BRIEF_STEPS})
    )
    autogtv("train", "brief", 0, quiet=True)
    bench.peer_part("model", SARCOMA)
    for folder in ("ours", "theirs"):
        shutil.rmtree(folder, ignore_errors=True)
    images = "-i", RAW / SARCOMA / "imagesTs", "-f", 0, "-device", bench.device
    ours = autogtv("predict", *images, "-c", "brief", "-o", "ours", quiet=True)
    check_found("ours")
    words = "-d", SARCOMA, "-c", "3d_fullres", "-o", "theirs", "-npp", CORES, "-nps", CORES
    compare(
        "predict, one fold, 5 sarcoma cases", ours, bench.peer("nnUNetv2_predict", *images, *words)
    )


def large_stage(bench: Bench) -> None:
    """Their sarcoma network, five folds and all mirrors, on a generated 512 x 512 x 150 PET/CT."""
    theirs = bench.peer_steps(SARCOMA)
    recipe = bench.recipe_like_theirs(SARCOMA)
    measure(sys.executable, HERE / "large_model.py", recipe, bench.device, "large_model")
    images = "-i", generate("nifti", "nifti150", 150), "-device", bench.device
    shutil.rmtree("large_contours", ignore_errors=True)
    ours = autogtv("predict", "-m", "large_model", *images, "-o", "large_contours")
    check_found("large_contours")
    plan = read("large_model/plan.json")
    sides = zip(LARGE_SCAN_MM, plan["spacing"], plan["patch_size"], strict=True)
    tiles = prod(ceil(max(0, mm / side - patch) / (patch / 2)) + 1 for mm, side, patch in sides)
    seconds = tiles * PEER_PASSES * theirs["forward"]
    print(
        f"predict, large: autogtv {ours}; peer {seconds:.0f} s, extrapolated from {tiles} tiles of "
        f"{PEER_PASSES} passes and nothing else; {seconds / ours.seconds:.1f} times faster"
    )


def evaluate_stage(bench: Bench) -> None:
    if not Path("predicted").exists():
        measure(sys.executable, HERE / "label_pairs.py")
    small = RAW / HIPPOCAMPUS / "labelsTr"
    for title, folders, labels in (
        ("260 small pairs", (small, small), (1, 2)),
        ("50 pairs of 512 x 512 x 150", ("reference", "predicted"), (1, 2, 3)),
    ):
        theirs = bench.peer(
            "nnUNetv2_evaluate_simple", *folders, "-l", *labels, "-o", "peer.json", "-np", CORES
        )
        for note, words in (("overlap", ["--overlap-only"]), ("all our metrics", [])):
            compare(
                f"evaluate {title}, {note}",
                autogtv("evaluate", *folders, *words, quiet=True),
                theirs,
            )


def gpu_stage(bench: Bench) -> None:
    """Steps against plain ones, and the memory estimates."""
    if bench.device != "cuda":
        return
    planners = "guo2019_dense", "3d_dense", "3d_unet", "2d_ddnn"
    bench.our_plan(SARCOMA, *(f"--planner={name}" for name in planners), "--budget", "5m")
    for planner in planners:
        plan = WORKSPACE / SARCOMA / f"plans/{planner}.json"
        ours = bench.our_steps(plan, *["plain"] * (planner == planners[0]))
        plain = f", plain {ours['plain_step']:.4f} s" if ours["plain_step"] else ""
        print(
            f"{planner}: step {ours['step']:.4f} s{plain}; {ours['device_gb']:.2f} GB of "
            f"{read(plan)['estimate']['device_memory_gb']} estimated",
            flush=True,
        )


def minute_stage(bench: Bench) -> None:
    if bench.device != "cuda":
        return
    run = replace(bench.run(HIPPOCAMPUS), minutes=1)
    for fold in range(5):
        print(f"hippocampus, fold {fold}: {run.train(fold)}", flush=True)
    print(f"hippocampus at a minute a fold: {dice_text(run.dice(*range(5)))}")


STAGES: dict[str, Callable[[Bench], None]] = {
    stage.__name__.removesuffix("_stage"): stage
    for stage in (
        gpu_stage,
        minute_stage,
        help_stage,
        plan_stage,
        step_stage,
        evaluate_stage,
        accuracy_stage,
        predict_stage,
        large_stage,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(STAGES)}; by default all")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--minutes", type=int, default=5, help="to train a fold")
    parser.add_argument(
        "--sets", nargs="+", choices=SOURCES, default=SOURCES, help="for plan, step, accuracy"
    )
    given = parser.parse_args()
    measure(sys.executable, HERE / "peer_data.py", given.data)
    bench = Bench(given.data, given.device, given.minutes, given.sets)
    for name in given.stages or STAGES:
        STAGES[name](bench)


if __name__ == "__main__":
    main()
