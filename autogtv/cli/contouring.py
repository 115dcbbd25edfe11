"""Making contours, and scoring them."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import autogtv
from autogtv.cli.options import (
    ConfigOption,
    DatasetOption,
    DeviceOption,
    FoldsOption,
    OverwriteOption,
    PatientsOption,
    SegOption,
    SeriesOption,
    SlurmOption,
    SlurmSettings,
    WorkspaceOption,
)


def predict(
    more_folds: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    images: Annotated[
        Path | None, Option("-i", "--input", help="A folder of images or DICOM. Default: imagesTs.")
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A folder. Default: in the workspace.")
    ] = None,
    configuration: ConfigOption = None,
    folds: FoldsOption = None,
    model: Annotated[
        Path | None, Option("-m", "--model", help="A model file or folder, or a selection.json.")
    ] = None,
    device: DeviceOption = None,
    no_mirrors: Annotated[
        bool, Option("--no-mirrors", "--disable_tta", help="Skip the mirror images.")
    ] = False,
    tile_step: Annotated[
        float | None, Option("--tile-step", "-step_size", help="In patches, from 0.1 to 1.")
    ] = None,
    held_out: Annotated[
        bool, Option("--held-out", help="Contour the cases that plan set aside.")
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", "--save_probabilities", help="Also write probabilities.")
    ] = False,
    uncertainty: Annotated[
        bool, Option("--uncertainty", help="Also write a map of uncertainty.")
    ] = False,
    whole_scan: Annotated[
        bool, Option("--whole-scan", help="Also search where no training case had a target.")
    ] = False,
    thorough: Annotated[
        bool, Option("--thorough", help="Every fold on every mirror image of every tile.")
    ] = False,
    series: SeriesOption = None,
    patients: PatientsOption = None,
    seg: SegOption = False,
    shards: Annotated[int, Option("--shards", "-num_parts", help="Runs that share the cases.")] = 1,
    shard: Annotated[int, Option("--shard", "-part_id", help="Which of them this is, from 0.")] = 0,
    slurm: SlurmOption = False,
    slurm_options: SlurmSettings = None,
    resume: Annotated[bool, Option("--continue_prediction", hidden=True)] = False,  # Always on.
    overwrite: OverwriteOption = False,
    dataset: DatasetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Contour a folder of scans."""
    if more_folds and not folds:  # They are there for nnU-Net's spelling, -f 0 1 2.
        raise typer.BadParameter(f"give a folder with -i, such as: -i {more_folds[0]}")
    submit = (
        partial(autogtv.submit_prediction, slurm_options=slurm_options or ())
        if slurm or slurm_options
        else None
    )
    (submit or autogtv.predict)(
        images=images,
        output=output,
        shards=shards,
        shard=shard,
        configuration=configuration,
        folds=[*(folds or ()), *(more_folds or ())],
        model=model,
        device=device,
        mirror=not no_mirrors,
        tile_step=tile_step,
        held_out=held_out,
        probabilities=probabilities,
        uncertainty=uncertainty,
        whole_scan=whole_scan,
        thorough=thorough,
        series=series or (),
        patients=patients,
        seg=seg,
        overwrite=overwrite,
        dataset=dataset,
        workspace=workspace,
    )


def evaluate(
    reference: Annotated[Path, Argument(help="A folder of true labels.")],
    predicted: Annotated[list[Path], Argument(help="Folders to score; several are compared.")],
    output: Annotated[Path, Option("-o", "--output", help="The CSV goes beside it.")] = Path(
        "summary.json"
    ),
    labels: Annotated[
        Path | None, Option("--labels", "-djfile", help="A dataset.json that names the targets.")
    ] = None,
    tolerance: Annotated[float, Option(help="Of surface Dice, in mm.")] = 2.0,
    partial: Annotated[
        bool, Option("--partial", "--chill", help="Score only the cases that both sides have.")
    ] = False,
    overlap_only: Annotated[
        bool, Option("--overlap-only", help="Dice, IoU and volumes, without distances or lesions.")
    ] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Score folders of label files."""
    autogtv.evaluate(
        reference,
        *predicted,
        output=output,
        labels=labels,
        tolerance_mm=tolerance,
        partial=partial,
        overlap_only=overlap_only,
        overwrite=overwrite,
    )
