"""From a data set to a model."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import autogtv
from autogtv.cli.options import (
    ChannelsOption,
    ConfigOption,
    Configuration,
    DatasetOption,
    DeviceOption,
    FoldsOption,
    HoldoutOption,
    IncompleteOption,
    MemoryOption,
    OverwriteOption,
    PlannersOption,
    PretrainedOption,
    SeedOption,
    SlurmOption,
    SlurmSettings,
    WorkspaceOption,
)


def plan(
    dataset: Annotated[
        str | None, Argument(help="A path, or a name or number here or in $nnUNet_raw.")
    ] = None,
    named: Annotated[str | None, Option("-d", hidden=True)] = None,
    budget: Annotated[str | None, Option(help="Time for one fold: 90s, 5m, 2h, 1d.")] = None,
    device: DeviceOption = None,
    planner: PlannersOption = None,
    pretrained: PretrainedOption = None,
    channels: ChannelsOption = "",
    holdout: HoldoutOption = None,
    incomplete: IncompleteOption = None,
    memory: MemoryOption = None,
    seed: SeedOption = 0,
    remeasure: Annotated[bool, Option("--remeasure", help="Measure the device again.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Check, fingerprint, plan and preprocess a data set."""
    if not (wanted := dataset or named):
        raise typer.BadParameter("name a data set, such as: autogtv plan Dataset001")
    autogtv.plan_dataset(
        wanted,
        budget=budget,
        device=device,
        planners=planner or (),
        pretrained=pretrained,
        channels=channels.split(",") if channels else (),
        holdout=holdout,
        incomplete=incomplete.split(",") if incomplete else None,
        memory_gb=memory,
        seed=seed,
        remeasure=remeasure,
        workspace=workspace,
    )


def show(
    configuration: Configuration, dataset: DatasetOption = None, workspace: WorkspaceOption = None
) -> None:
    """Print a plan as JSON."""
    print(autogtv.show_plan(configuration, dataset=dataset, workspace=workspace).to_json())


def train(
    configuration: Configuration,
    fold: Annotated[
        str | None, Argument(help="A number, or 'all' for every case. Default: each fold in turn.")
    ] = None,
    device: DeviceOption = None,
    workers: Annotated[int | None, Option(help="Processes that load patches.")] = None,
    gpus: Annotated[
        int, Option("--gpus", "-num_gpus", help="Processes that share each batch.")
    ] = 1,
    extend: Annotated[
        str | None, Option(help="Train finished folds this much longer: 10m.")
    ] = None,
    pretrained: PretrainedOption = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Also log for TensorBoard.")] = False,
    slurm: SlurmOption = False,
    slurm_options: SlurmSettings = None,
    resume: Annotated[bool, Option("--c", hidden=True)] = False,  # nnU-Net's; always on here.
    dataset: DatasetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Train and validate. Run again, it resumes."""
    submit = (
        partial(autogtv.submit_training, slurm_options=slurm_options or ())
        if slurm or slurm_options
        else None
    )
    (submit or autogtv.train)(
        configuration,
        fold,
        device=device,
        workers=workers,
        gpus=gpus,
        extend=extend,
        pretrained=pretrained,
        tensorboard=tensorboard,
        dataset=dataset,
        workspace=workspace,
    )


def select(dataset: DatasetOption = None, workspace: WorkspaceOption = None) -> None:
    """Choose the ensemble and its post-processing."""
    autogtv.select(dataset=dataset, workspace=workspace)


def report(
    output: Annotated[
        Path | None, Option("-o", "--output", help="An HTML file. Default: in the workspace.")
    ] = None,
    device: DeviceOption = None,
    names: Annotated[bool, Option("--names", help="Show the cases' names.")] = False,
    overwrite: OverwriteOption = False,
    dataset: DatasetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write one HTML page on the data, plans and results."""
    autogtv.write_report(
        output,
        device=device,
        names=names,
        overwrite=overwrite,
        dataset=dataset,
        workspace=workspace,
    )


def run(
    dataset: Annotated[str, Argument(help="A path, or a name or number here or in $nnUNet_raw.")],
    budget: Annotated[str | None, Option(help="Time for everything: 20m, 2h, 1d.")] = None,
    device: DeviceOption = None,
    planner: PlannersOption = None,
    pretrained: PretrainedOption = None,
    channels: ChannelsOption = "",
    holdout: HoldoutOption = None,
    incomplete: IncompleteOption = None,
    memory: MemoryOption = None,
    seed: SeedOption = 0,
    workspace: WorkspaceOption = None,
) -> None:
    """Plan, train, select and report. Run again, it resumes."""
    autogtv.run(
        dataset,
        budget=budget,
        device=device,
        planners=planner or (),
        pretrained=pretrained,
        channels=channels.split(",") if channels else (),
        holdout=holdout,
        incomplete=incomplete.split(",") if incomplete else None,
        memory_gb=memory,
        seed=seed,
        workspace=workspace,
    )


def status(dataset: DatasetOption = None, workspace: WorkspaceOption = None) -> None:
    """Show what is done and what to run next."""
    autogtv.status(dataset=dataset, workspace=workspace)


def export(
    file: Annotated[Path, Argument(help="model.zip, or model.onnx.")],
    configuration: ConfigOption = None,
    folds: FoldsOption = None,
    overwrite: OverwriteOption = False,
    dataset: DatasetOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Write the chosen ensemble as one file."""
    autogtv.export_model(
        file,
        configuration=configuration,
        folds=folds or (),
        overwrite=overwrite,
        dataset=dataset,
        workspace=workspace,
    )


def demo(
    budget: Annotated[str, Option(help="Time for training.")] = "1m",
    device: DeviceOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Do the whole job on generated phantoms."""
    autogtv.run_demo(budget=budget, device=device, workspace=workspace)
