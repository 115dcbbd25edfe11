"""Data set folders in nnU-Net's layout or the Decathlon's, read in place."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import RootModel

from autogtv.console import log
from autogtv.documents import read_json, validate
from autogtv.errors import InputError
from autogtv.io.case_table import CaseRow, read_case_table
from autogtv.io.cases import Case, case_name, group_into_cases, images_by_stem, listing, rivals
from autogtv.io.description import Description
from autogtv.io.images import split_ending
from autogtv.limits import MAX_CASES, check_limit
from autogtv.plan import Fold
from autogtv.targets import Target, declared

DESCRIPTION_FILE = "dataset.json"
SPLITS_FILE = "splits_final.json"
CASE_TABLE_FILE = "cases.csv"
_SAVED_AS = (".txt", ".tsv", ".xls", ".xlsx", ".ods", ".csv", ".json", ".pkl")


@dataclass(frozen=True)
class Dataset:
    """``problems`` lie in the layout; they are reported together with those inside the files.

    ``unknown`` names, by case, the targets that were not contoured. ``ignore`` marks voxels of
    which nothing is known.
    """

    folder: Path
    channels: tuple[str, ...]
    targets: tuple[Target, ...]
    cases: tuple[Case, ...]
    splits: tuple[Fold[str], ...]
    table: Mapping[str, CaseRow]
    problems: tuple[str, ...]
    notice: str
    unknown: Mapping[str, tuple[str, ...]]
    ignore: Target | None

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def patients(self) -> dict[str, str]:
        return {name: row.patient for name, row in self.table.items() if row.patient}

    def not_contoured(self, case: str) -> tuple[str, ...]:
        return self.unknown.get(case, ())

    @property
    def declared(self) -> tuple[Target, ...]:
        return declared(self.targets, self.ignore)


def matches_dataset(wanted: str, folder_name: str) -> bool:
    """``1``, ``001``, ``Dataset001`` and ``Sarcoma`` all name ``Dataset001_Sarcoma``."""
    wanted, name = case_name(wanted).casefold(), case_name(folder_name).casefold()
    parts = re.fullmatch(r"(dataset|task)(\d+)(?:_(.*))?", name)
    number = re.fullmatch(r"(dataset|task)?(\d+)", wanted)
    if parts and number:
        return int(parts[2]) == int(number[2]) and number[1] in (None, parts[1])
    return wanted == name or bool(parts and wanted == parts[3])


def find_dataset(wanted: str | Path, known: Iterable[Path] = ()) -> Path:
    """A path, or a name or number in the current folder, in $nnUNet_raw or among ``known``."""
    path = Path(wanted).expanduser()
    if path.name == DESCRIPTION_FILE:
        path = path.parent
    if (path / DESCRIPTION_FILE).is_file():
        return Path(os.path.abspath(path))
    places = [listing(path.parent)]
    if len(path.parts) == 1:
        raw = os.environ.get("nnUNet_raw")  # noqa: SIM112
        places += [listing(Path(raw)) if raw else [], list(known)]
    for folders in places:
        found = [
            folder
            for folder in sorted(folders)
            if matches_dataset(path.name, folder.name) and (folder / DESCRIPTION_FILE).is_file()
        ]
        if len(found) > 1:
            raise InputError(f"{wanted} could be {' or '.join(map(str, found))}. Give its path.")
        if found:
            return Path(os.path.abspath(found[0]))
    if path.is_dir():
        file_in(path, DESCRIPTION_FILE)
        raise InputError(
            f"{path} has no {DESCRIPTION_FILE}, spelt in lower case, to name "
            "its channels and labels."
        )
    raise InputError(
        f"there is no data set {str(wanted)!r} in the current folder or in $nnUNet_raw. "
        f"Give the path of the folder that holds its {DESCRIPTION_FILE}."
    )


def open_dataset(folder: Path) -> Dataset:
    description = Description.load(folder / DESCRIPTION_FILE)
    cases = _listed_cases(folder, description) or _cases_in_folders(
        folder, len(description.channels)
    )
    names = [case.name for case in cases]
    check_limit(len(names), MAX_CASES, f"cases in {folder}")
    problems = [f"two cases are named {name}." for name in _repeated(names)]
    if not cases:
        problems.append(f"there are no images in {folder / 'imagesTr'}.")
    elif description.case_count not in (None, len(cases)):
        log.warning(f"numTraining is {description.case_count}, but {len(cases)} cases are there.")
    splits: tuple[Fold[str], ...] = ()
    table: dict[str, CaseRow] = {}
    try:
        splits = _read_splits(file_in(folder, SPLITS_FILE), set(names))
    except InputError as error:
        problems.append(str(error))
    try:
        table = _read_table(file_in(folder, CASE_TABLE_FILE), names, description.targets)
    except InputError as error:
        problems.append(str(error))
    cases.sort(key=lambda case: case.name)
    return Dataset(
        folder=folder,
        channels=description.channels,
        targets=description.targets,
        cases=tuple(cases),
        splits=splits,
        table=table,
        problems=tuple(problems),
        notice=description.notice,
        unknown={name: row.not_contoured for name, row in table.items()},
        ignore=description.ignore,
    )


def file_in(folder: Path, name: str) -> Path:
    """In any letter case. One that was saved under another ending must not go unnoticed."""
    stem = name.partition(".")[0]
    alike = [path for path in listing(folder) if path.name.lower().partition(".")[0] == stem]
    found = [path for path in alike if path.name.lower() == name]
    if len(found) > 1:
        raise InputError(f"{some(found)} differ only in letter case. Keep one.")
    misnamed = [path for path in alike if path.suffix.lower() in _SAVED_AS and path.is_file()]
    if misnamed and not found:
        raise InputError(f"{misnamed[0]} is not read. Save it as {name}, or move it away.")
    return found[0] if found else folder / name


def some(names: Iterable[object], most: int = 5) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" * (len(listed) > most))


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _listed_cases(folder: Path, description: Description) -> list[Case]:
    def located(text: str) -> Path:
        return folder / os.path.expandvars(text).replace("\\", "/")

    cases = []
    for name, listed in (description.dataset or {}).items():
        if not re.fullmatch(r"[^./\\\0][^/\\\0]*", name):
            raise InputError(f"{DESCRIPTION_FILE}: the case name {name!r} cannot be a file name.")
        images = [located(image) for image in listed.images]
        cases.append(Case.of_files(case_name(name), images, located(listed.label)))
    training = [(located(c.image), located(c.label)) for c in description.training or []]
    # nnU-Net v1 kept the Decathlon's list, but split each image into numbered files.
    if not cases and any(image.exists() for image, _ in training):
        for image, label in training:
            stem, _ = split_ending(image) or (image.stem, "")
            cases.append(Case(case_name(stem), stacked=image, label=label))
    return cases


def _cases_in_folders(folder: Path, channel_count: int) -> list[Case]:
    labels = images_by_stem(listing(folder / "labelsTr"))
    found = group_into_cases(listing(folder / "imagesTr"), channel_count)
    cases = {case.name: case for case in found}
    for name, files in labels.items():
        case = cases.get(name, Case(name))
        fault = rivals(files) if len(files) > 1 else case.fault
        cases[name] = replace(case, label=files[0], fault=fault)
    return list(cases.values())


def _read_splits(path: Path, names: set[str]) -> tuple[Fold[str], ...]:
    if not path.exists():
        return ()
    folds = tuple(
        Fold[str](train=tuple(map(case_name, fold.train)), val=tuple(map(case_name, fold.val)))
        for fold in validate(RootModel[list[Fold[str]]], read_json(path), path).root
    )
    used = {name for fold in folds for name in fold.train + fold.val}
    if unknown := sorted(used - names):
        raise InputError(f"{path} names cases that are not in the data set: {some(unknown)}.")
    if folds and (unused := sorted(names - used)):
        log.warning(f"{SPLITS_FILE} leaves out {some(unused)}; only fold 'all' trains on them.")
    return folds


def _read_table(path: Path, names: list[str], targets: tuple[Target, ...]) -> dict[str, CaseRow]:
    if not path.exists():
        return {}
    table = read_case_table(path, targets)
    if missing := [name for name in names if name not in table]:
        raise InputError(f"{path} has no row for {some(sorted(missing))}.")
    return {name: table[name] for name in sorted(names)}
