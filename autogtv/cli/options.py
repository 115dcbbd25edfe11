"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
FoldsOption = Annotated[
    list[str] | None, Option("-f", "--fold", help="Default: every trained fold.")
]
ConfigOption = Annotated[
    str | None, Option("-c", "--config", help="Default: the best that is trained.")
]
