"""The command line. Each command is one call into the Python API."""

import errno
import logging
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

import autogtv
from autogtv.errors import AutogtvError

app = typer.Typer(
    help="Self-configuring tumour contouring for radiotherapy. Start with: autogtv demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Configuration = Annotated[str, Argument(metavar="CONFIG", help="3d_dense, 3d_unet, 2d_ddnn, ...")]
DatasetOption = Annotated[
    str | None, Option("-d", "--dataset", help="A planned data set. Default: the last one.")
]
DeviceOption = Annotated[
    str | None, Option("--device", "-device", help="cpu, cuda, cuda:N or mps.")
]
WorkspaceOption = Annotated[
    Path | None, Option(help="Where all work is kept. Default: ./autogtv_workspace")
]
PlannersOption = Annotated[
    list[str] | None, Option("--planner", "-c", help="A recipe's name or file. Repeatable.")
]
ChannelsOption = Annotated[str, Option(help="Use only these, such as PET or CT,PET.")]
HoldoutOption = Annotated[
    str | None, Option(help="Test patients to set aside: 20%, centres from cases.csv, or none.")
]
IncompleteOption = Annotated[
    str | None,
    Option(help="Targets that were not contoured where a label lacks them: A,B or all or none."),
]
MemoryOption = Annotated[
    float | None, Option("--memory", "-gpu_memory_target", help="Most GB to use on the device.")
]
PretrainedOption = Annotated[
    Path | None,
    Option("--pretrained", "-pretrained_weights", help="A model file or folder to fine-tune."),
]
SlurmOption = Annotated[bool, Option("--slurm", help="Submit the work to Slurm, and return.")]
SlurmSettings = Annotated[
    list[str] | None,
    Option("--slurm-option", help="For sbatch, such as partition=gpu. Repeatable."),
]
SeedOption = Annotated[int, Option(help="Seeds the weights and the patches.")]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace files that autogtv did not write.")
]
SeriesOption = Annotated[
    list[str] | None,
    Option(help="[CHANNEL=]description, number or UID of a DICOM object to use. Repeatable."),
]
PatientsOption = Annotated[
    Path | None, Option(help="A table of patient, weight_kg, height_cm, dose_MBq, series, centre.")
]
SegOption = Annotated[bool, Option("--seg", help="Also write a DICOM SEG.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"autogtv {autogtv.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command("import")
def import_(
    export: Annotated[Path, Argument(help="A folder tree of DICOM files.")],
    dataset: Annotated[Path, Argument(help="The data set's folder, such as Dataset001_Neck.")],
    channels: Annotated[str, Option(help="Such as CT,PET. The first gives the grid.")] = "CT",
    target: Annotated[
        list[str] | None, Option(help="NAME=ROI names or patterns, such as GTV=GTV*. Repeatable.")
    ] = None,
    rois: Annotated[Path | None, Option(help="The edited table of ROI names.")] = None,
    absent: Annotated[
        list[str] | None, Option(help="A target that a patient without its ROI is free of.")
    ] = None,
    series: SeriesOption = None,
    patients: PatientsOption = None,
    keep_ids: Annotated[bool, Option("--keep-ids", help="Name cases by patient ID.")] = False,
) -> None:
    """Turn a DICOM export into a data set. With no target, list its ROIs."""
    autogtv.import_dicom(
        export,
        dataset,
        channels=[channels],
        targets=target or (),
        rois=rois,
        absent=absent or (),
        series=series or (),
        patients=patients,
        keep_ids=keep_ids,
    )


@app.command()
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


@app.command()
def show(
    configuration: Configuration, dataset: DatasetOption = None, workspace: WorkspaceOption = None
) -> None:
    """Print a plan as JSON."""
    print(autogtv.show_plan(configuration, dataset=dataset, workspace=workspace).to_json())


@app.command()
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


@app.command()
def predict(
    more_folds: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    images: Annotated[
        Path | None, Option("-i", "--input", help="A folder of images or DICOM. Default: imagesTs.")
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A folder. Default: in the workspace.")
    ] = None,
    configuration: Annotated[
        str | None, Option("-c", "--config", help="Default: the best that is trained.")
    ] = None,
    folds: Annotated[
        list[str] | None, Option("-f", "--fold", help="Default: every trained fold.")
    ] = None,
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


@app.command()
def rtstruct(
    label_file: Annotated[Path, Argument(help="A label file.")],
    dicom: Annotated[Path, Argument(help="A folder with the DICOM series that it belongs to.")],
    output: Annotated[
        Path | None, Option("-o", "--output", help="A file or folder. Default: beside the label.")
    ] = None,
    labels: Annotated[Path | None, Option(help="A dataset.json that names the targets.")] = None,
    name: Annotated[
        list[str] | None, Option(help="VALUE=NAME, such as 1=GTVp. Repeatable.")
    ] = None,
    series: SeriesOption = None,
    seg: SegOption = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Turn a label file into a structure set."""
    pairs = [text.partition("=")[::2] for text in name or ()]
    if not all(value.strip().isdecimal() for value, _ in pairs):
        raise typer.BadParameter("give each --name as VALUE=NAME, such as 1=GTVp")
    autogtv.write_rtstruct(
        label_file,
        dicom,
        output,
        labels=labels,
        names={int(value): text.strip() for value, text in pairs},
        series=series or (),
        seg=seg,
        overwrite=overwrite,
    )


@app.command()
def select(dataset: DatasetOption = None, workspace: WorkspaceOption = None) -> None:
    """Choose the ensemble and its post-processing."""
    autogtv.select(dataset=dataset, workspace=workspace)


@app.command()
def export(
    file: Annotated[Path, Argument(help="model.zip, or model.onnx.")],
    configuration: Annotated[
        str | None, Option("-c", "--config", help="Default: the best that is trained.")
    ] = None,
    folds: Annotated[
        list[str] | None, Option("-f", "--fold", help="Default: every trained fold.")
    ] = None,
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


@app.command()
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


@app.command()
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


@app.command()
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


@app.command()
def serve(
    model: Annotated[Path, Option("-m", "--model", help="A model file or folder.")],
    port: Annotated[int | None, Option(help="Where scans are sent, such as 11112.")] = None,
    to: Annotated[
        list[str] | None, Option(help="AE@HOST:PORT for the results. Repeatable.")
    ] = None,
    to_folder: Annotated[Path | None, Option(help="A folder for the results.")] = None,
    watch: Annotated[Path | None, Option(help="A folder in which scans appear.")] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    title: Annotated[str, Option(help="The node's AE title.")] = "AUTOGTV",
    allow: Annotated[
        list[str] | None, Option(help="A caller: AE, IP or AE@IP. Repeatable.")
    ] = None,
    tls_certificate: Annotated[Path | None, Option(help="PEM. Turns TLS on, both ways.")] = None,
    tls_key: Annotated[Path | None, Option(help="PEM.")] = None,
    tls_authority: Annotated[Path | None, Option(help="PEM of who signs the peers.")] = None,
    quiet: Annotated[float, Option(help="Seconds without a new image before contouring.")] = 10,
    keep: Annotated[str, Option(help="How long images stay: 12h, 7d.")] = "7d",
    disk: Annotated[float, Option(help="Most GB of images to hold.")] = 20,
    series: SeriesOption = None,
    device: DeviceOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Run as a DICOM node: scans in, structure sets out."""
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    autogtv.serve(
        model,
        port=port,
        to=to or (),
        to_folder=to_folder,
        watch=watch,
        host=host,
        title=title,
        allow=allow or (),
        tls_certificate=tls_certificate,
        tls_key=tls_key,
        tls_authority=tls_authority,
        quiet_seconds=quiet,
        keep=keep,
        disk_gb=disk,
        series=series or (),
        device=device,
        workspace=workspace,
        stop=stop,
    )


@app.command()
def status(dataset: DatasetOption = None, workspace: WorkspaceOption = None) -> None:
    """Show what is done and what to run next."""
    autogtv.status(dataset=dataset, workspace=workspace)


@app.command()
def demo(
    budget: Annotated[str, Option(help="Time for training.")] = "1m",
    device: DeviceOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Do the whole job on generated phantoms."""
    autogtv.run_demo(budget=budget, device=device, workspace=workspace)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print(f"warning: {record.getMessage()}", file=sys.stderr, flush=True)
        else:
            print(record.getMessage(), flush=True)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logger = logging.getLogger("autogtv")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Printer()]
    try:
        app(prog_name="autogtv")
    except (AutogtvError, OSError, MemoryError) as error:
        if os.environ.get("AUTOGTV_TRACEBACK"):
            raise
        _fail(error)


def _fail(error: Exception) -> NoReturn:
    message = str(error)
    if isinstance(error, MemoryError):
        message = "the machine ran out of memory. Close other programs and run the command again."
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: " * bool(error.filename) + f"{error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message += " Make room and run the command again; finished work is kept."
    print(f"error: {message}", file=sys.stderr)
    sys.exit(1)
