"""A data set in nnU-Net's layout that grows by one case at a time."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

import numpy as np

from autogtv.documents import read_json
from autogtv.errors import InputError
from autogtv.files import locked, write_text
from autogtv.geometry import Box, Boxed, Grid, Volume
from autogtv.intake.records import CaseRecord, ImportSettings
from autogtv.io.case_table import open_case_table
from autogtv.io.cases import images_by_stem, listing
from autogtv.io.datasets import CASE_TABLE_FILE, DESCRIPTION_FILE, file_in
from autogtv.io.outputs import check_replaceable, discard, write_image
from autogtv.io.tables import Table

ENDING = ".nii.gz"
RECORDS = "import"
SETTINGS_FILE = "import.json"


@contextmanager
def open_for_import(
    folder: Path, channels: Sequence[str], targets: Sequence[str]
) -> Iterator["DatasetWriter"]:
    """Describes the data set on leaving, so that what was imported before a failure is usable."""
    path = folder / SETTINGS_FILE
    if not path.exists() and (folder.is_file() or any(p.name[0] != "." for p in listing(folder))):
        raise InputError(f"{folder} is already there, and no import made it. Give a new folder.")
    with locked(folder, f"another import is writing to {folder}. Wait for it."):
        settings = ImportSettings(channels=channels, targets=targets, values=[[t] for t in targets])
        if path.exists():
            stored = ImportSettings.load(path)
            if (stored.channels, set(stored.targets)) != (settings.channels, set(targets)):
                raise InputError(
                    f"{folder} has the channels {', '.join(stored.channels)} and the targets "
                    f"{', '.join(stored.targets)}. Give the same, or import into a new folder."
                )
            settings = stored
        writer = DatasetWriter(folder, settings)
        try:
            yield writer
        finally:
            writer.describe()


class DatasetWriter:
    def __init__(self, folder: Path, settings: ImportSettings) -> None:
        self.folder = folder
        self.settings = settings

    @property
    def cases(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / RECORDS).glob("[!.]*.json"))

    def record(self, case: str) -> CaseRecord | None:
        """None unless the case is there in full."""
        path = self.beside_record(case, ".json")
        whole = path.exists() and all(file.exists() for file in self._files(case))
        return CaseRecord.load(path) if whole else None

    def beside_record(self, case: str, ending: str) -> Path:
        return self.folder / RECORDS / f"{case}{ending}"

    def check_replaceable(self, case: str) -> None:
        for path in self._files(case):
            try:
                check_replaceable(path)
            except InputError as error:
                raise InputError(
                    f"its DICOM files have changed, but so has {path} since it was imported. Move "
                    "that away to import the patient again."
                ) from error

    def encode(self, masks: Mapping[str, Boxed], grid: Grid) -> tuple[Volume, dict[int, int]]:
        """One label map, in which each overlap of targets has a value of its own, and counts."""
        targets, values = self.settings.targets, list(self.settings.values)
        box = reduce(Box.union, (mask.box for mask in masks.values()))
        bits = np.zeros(box.shape, np.min_scalar_type(2 ** len(targets) - 1))
        for name, mask in masks.items():
            bits[mask.box.within(box).slices][mask.values] |= bits.dtype.type(
                1 << targets.index(name)
            )
        inside = bits != 0
        codes, places, counts = np.unique(bits[inside], return_inverse=True, return_counts=True)
        members = [
            tuple(t for n, t in enumerate(targets) if code >> n & 1) for code in codes.tolist()
        ]
        values += [names for names in members if names not in values]
        self.settings = self.settings.changed(values=values)
        found = [values.index(names) + 1 for names in members]
        labels = np.zeros(grid.shape, np.min_scalar_type(len(values)))
        labels[box.slices][inside] = np.take(found, places)
        return Volume(labels, grid), dict(zip(found, counts.tolist(), strict=True))

    def add(self, case: str, volumes: Sequence[Volume]) -> None:
        """``volumes`` are the channels and then the labels. ``note`` completes the case."""
        self.settings.save(self.folder / SETTINGS_FILE)
        # An interruption must not leave new images beside an old label.
        self.beside_record(case, ".json").unlink(missing_ok=True)
        discard(self._files(case))
        with ThreadPoolExecutor() as pool:
            list(pool.map(write_image, self._files(case), volumes))

    def note(self, case: str, record: CaseRecord, cells: Mapping[str, str], centre: str) -> None:
        """``cells`` go into the case's row of cases.csv, and ``centre`` only into a new row."""
        path, columns = file_in(self.folder, CASE_TABLE_FILE), ["case", "patient", "centre"]
        table = open_case_table(path) if path.exists() else Table.new(path, columns)
        defaults = {"patient": case, "centre": centre or "unknown"}
        table.put("case", {"case": case, **cells}, defaults)
        table.save()
        record.save(self.beside_record(case, ".json"))

    def label_file(self, case: str) -> Path:
        return self.folder / "labelsTr" / f"{case}{ENDING}"

    def describe(self) -> None:
        records = list(filter(None, map(self.record, self.cases)))
        if not records:
            return
        voxels: Counter[int] = sum((Counter(record.voxels) for record in records), Counter())
        regions = {
            target: [n for n, names in enumerate(self.settings.values, 1) if target in names]
            for target in self.settings.targets
        }
        path = self.folder / DESCRIPTION_FILE
        content = read_json(path) if path.exists() else {}
        content |= {
            "channel_names": {str(n): name for n, name in enumerate(self.settings.channels)},
            "labels": {"background": 0} | {name: values[0] for name, values in regions.items()},
            "numTraining": len(images_by_stem(listing(self.folder / "labelsTr"))),
            "file_ending": ENDING,
        }
        if len(self.settings.values) > len(regions):
            # nnU-Net paints each region over the last, so the small ones come last.
            order = sorted(regions, key=lambda name: -sum(voxels[n] for n in regions[name]))
            content["labels"] = {"background": 0} | {name: regions[name] for name in order}
            later = [
                {n for name in order[place + 1 :] for n in regions[name]}
                for place in range(len(order))
            ]
            content["regions_class_order"] = [
                max((n for n in regions[name] if n not in taken), key=voxels.__getitem__)
                for name, taken in zip(order, later, strict=True)
            ]
        write_text(path, json.dumps(content, indent=2) + "\n")

    def _files(self, case: str) -> list[Path]:
        numbers = range(len(self.settings.channels))
        images = [self.folder / "imagesTr" / f"{case}_{n:04}{ENDING}" for n in numbers]
        return [*images, self.label_file(case)]
