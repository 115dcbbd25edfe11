"""The commands that only take DICOM."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import autogtv
from autogtv.cli.options import (
    DeviceOption,
    OverwriteOption,
    PatientsOption,
    SegOption,
    SeriesOption,
    WorkspaceOption,
)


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
