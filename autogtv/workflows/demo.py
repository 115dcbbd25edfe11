"""``autogtv demo``."""

import json
from pathlib import Path

from autogtv.console import log
from autogtv.durations import parse_budget
from autogtv.evaluation.overlap import dice_scores
from autogtv.files import atomic, write_text
from autogtv.io.cases import read_single
from autogtv.io.datasets import DESCRIPTION_FILE, open_dataset
from autogtv.io.images import write_volume
from autogtv.model_folder import Validation
from autogtv.parallel import map_cases
from autogtv.phantoms import NODES, PRIMARY, make_phantom
from autogtv.workflows.planning import plan_dataset
from autogtv.workflows.prediction import predict
from autogtv.workflows.reporting import write_report
from autogtv.workflows.summaries import validation_text
from autogtv.workflows.training import train
from autogtv.workspace import Workspace

DATASET = "Dataset900_Phantoms"
CONFIGURATION = "3d_dense"
NOTICE = "These are generated phantoms, not patients: the scores say nothing of clinical accuracy."


def run_demo(
    *, budget: str | float = "1m", device: str | None = None, workspace: str | Path | None = None
) -> Validation:
    """Generates phantoms, then plans, trains, predicts and reports. Returns Dice on unseen ones."""
    seconds, space = parse_budget(budget), Workspace.at(workspace)
    folder = space.path / "phantoms" / DATASET
    log.info(f"Generating head-and-neck PET/CT phantoms in {folder}\n{NOTICE}\n")
    write_phantoms(folder, training=20, test=4)
    earlier = space.state() if space.state_file.exists() else None
    try:
        plan_dataset(
            folder, budget=seconds, device=device, planners=[CONFIGURATION], workspace=workspace
        )
    finally:
        if earlier:  # Later commands must not contour patients with a model of phantoms.
            earlier.save(space.state_file)
    log.info("")
    model = train(CONFIGURATION, 0, dataset=DATASET, workspace=workspace, advise=False).model
    log.info("")
    targets, dice = open_dataset(folder).targets, {}
    for name, path in predict(model=model, device=device, workspace=workspace).items():
        truth = read_single(folder / "labelsTs" / path.name)
        dice[name] = dice_scores(truth.array, read_single(path).array, targets)
    scores = Validation(dice=dice)
    log.info(f"\nDice on {len(dice)} unseen phantoms:\n{validation_text(scores)}\n{NOTICE}\n")
    write_report(device=device, dataset=DATASET, workspace=workspace)
    return scores


def write_phantoms(folder: Path, training: int, test: int) -> None:
    """A data set in nnU-Net's layout. Files that are already there are left alone."""

    def write_case(number: int) -> None:
        part, name = "Tr" if number < training else "Ts", f"phantom_{number:03}"
        paths = [folder / f"images{part}" / f"{name}_{channel:04}.nii.gz" for channel in (0, 1)]
        paths.append(folder / f"labels{part}" / f"{name}.nii.gz")
        phantom = make_phantom(number)
        for path, volume in zip(paths, (phantom.ct, phantom.pet, phantom.labels), strict=True):
            if not path.exists():
                with atomic(path) as partial:
                    write_volume(partial, volume)

    map_cases(write_case, range(training + test), "generating")
    description = {
        "notice": NOTICE,
        "channel_names": {"0": "CT", "1": "PET"},
        "labels": {"background": 0, "GTVp": PRIMARY, "GTVn": NODES},
        "numTraining": training,
        "file_ending": ".nii.gz",
    }
    if not (folder / DESCRIPTION_FILE).exists():
        write_text(folder / DESCRIPTION_FILE, json.dumps(description, indent=2) + "\n")
