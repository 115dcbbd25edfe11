"""``autogtv demo``."""

import json
from pathlib import Path

from autogtv.console import log, progress
from autogtv.dicom.image_writer import write_series
from autogtv.dicom.patient import Patient
from autogtv.dicom.structure_set_writer import write_structure_set
from autogtv.documents import read_json
from autogtv.durations import parse_budget
from autogtv.evaluation.overlap import dice_scores
from autogtv.files import write_text
from autogtv.io.cases import read_single
from autogtv.io.datasets import DESCRIPTION_FILE
from autogtv.model_folder import Validation
from autogtv.phantoms import NODES, PRIMARY, make_phantom
from autogtv.targets import Target
from autogtv.workflows.importing import import_dicom
from autogtv.workflows.planning import plan_dataset
from autogtv.workflows.prediction import predict
from autogtv.workflows.reporting import write_report
from autogtv.workflows.summaries import validation_text
from autogtv.workflows.training import train
from autogtv.workspace import Workspace

DATASET = "Dataset900_Phantoms"
CONFIGURATION = "3d_dense"
NOTICE = "These are generated phantoms, not patients: the scores say nothing of clinical accuracy."
TARGETS = (
    Target(name="GTVp", values=(PRIMARY,), written_as=PRIMARY),
    Target(name="GTVn", values=(NODES,), written_as=NODES),
)
TRAINING, NEW = range(20), range(20, 24)


def run_demo(
    *, budget: str | float = "1m", device: str | None = None, workspace: str | Path | None = None
) -> Validation:
    """From DICOM of generated phantoms to structure sets and a report. Returns Dice on new ones."""
    seconds, space = parse_budget(budget), Workspace.at(workspace)
    export, new = (space.path / "demo" / name for name in ("dicom_export", "dicom_new"))
    folder = space.path / "demo" / DATASET
    log.info(f"Generating head-and-neck PET/CT phantoms as DICOM in {export.parent}\n{NOTICE}\n")
    with progress("generating", len(TRAINING) + len(NEW)) as advance:
        for number in (*TRAINING, *NEW):
            write_phantom(
                export if number in TRAINING else new, number, contoured=number in TRAINING
            )
            advance("")
    names = [target.name for target in TARGETS]
    import_dicom(
        export, folder, channels=["CT", "PET"], targets=names, absent=names[1:], advise=False
    )
    description = read_json(folder / DESCRIPTION_FILE) | {"notice": NOTICE}
    write_text(folder / DESCRIPTION_FILE, json.dumps(description, indent=2) + "\n")
    log.info("")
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
    written, dice = predict(new, model=model, device=device, workspace=workspace), {}
    for number in NEW:
        contour = read_single(written[_name(number)])
        dice[_name(number)] = dice_scores(make_phantom(number).labels.array, contour.array, TARGETS)
    scores = Validation(dice=dice)
    log.info(f"\nDice on {len(dice)} unseen phantoms:\n{validation_text(scores)}\n{NOTICE}\n")
    write_report(device=device, dataset=DATASET, workspace=workspace)
    return scores


def write_phantom(export: Path, number: int, *, contoured: bool) -> None:
    """One that is already there is left alone."""
    folder = export / _name(number)
    if folder.exists():
        return
    phantom, partial = make_phantom(number), export / f".{_name(number)}"
    write_series(partial / "CT", phantom.ct, "CT", _name(number))
    write_series(partial / "PET", phantom.pet, "PT", _name(number))
    if contoured:
        (ct,) = Patient.read(_name(number), sorted((partial / "CT").iterdir())).series
        write_structure_set(partial / "RS.dcm", ct, phantom.labels.array, TARGETS, maker="phantom")
    partial.rename(folder)


def _name(number: int) -> str:
    return f"phantom_{number:03}"
