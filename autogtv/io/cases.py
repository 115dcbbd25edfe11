"""A case: the image files of one scan, and how they are found in a folder."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autogtv.errors import InputError
from autogtv.geometry import Volume
from autogtv.io.images import read_volumes, split_ending

_CHANNEL_SUFFIX = re.compile(r"(.+)_(\d{4})")


@dataclass(frozen=True)
class Case:
    """Its channels are in ``numbered`` files, or else all in the one ``stacked`` file.

    ``fault`` says why its files cannot be used. It is raised when they are read, so that one bad
    case does not stop the others.
    """

    name: str
    numbered: Mapping[int, Path] = field(default_factory=dict)
    stacked: Path | None = None
    label: Path | None = None
    fault: str | None = None

    @classmethod
    def of_files(cls, name: str, images: Sequence[Path], label: Path | None = None) -> "Case":
        """``images`` holds one file for each channel, or one file with all of them."""
        if len(images) == 1:
            return cls(name, stacked=images[0], label=label)
        return cls(name, dict(enumerate(images)), label=label)

    @property
    def files(self) -> list[Path]:
        paths = (*(self.numbered[n] for n in sorted(self.numbered)), self.stacked, self.label)
        return [path for path in paths if path]

    @property
    def label_file(self) -> Path:
        """For a training case, which the fingerprint has shown to have one."""
        if self.label is None:
            raise InputError(f"case {self.name} has no label.")
        return self.label

    def file_of(self, channel: int) -> Path | None:
        return self.stacked or self.numbered.get(channel)

    def read(self, wanted: Mapping[int, str], channel_count: int) -> list[Volume]:
        """The ``wanted`` channels (number to name) of a scan that has ``channel_count``."""
        if self.fault:
            raise InputError(self.fault)
        if self.stacked:
            volumes = read_volumes(self.stacked)
            if len(volumes) == channel_count:
                return [volumes[number] for number in wanted]
            if len(volumes) == len(wanted):
                return volumes
            raise InputError(
                f"{self.stacked} holds {len(volumes)} channel(s), not {channel_count}. Give one "
                f"file for each channel: {self._expected(wanted)}."
            )
        if missing := {n: name for n, name in wanted.items() if n not in self.numbered}:
            raise InputError(f"a channel is missing. Add {self._expected(missing)}.")
        if extra := [path for n, path in self.numbered.items() if n >= channel_count]:
            raise InputError(
                f"{extra[0]} is numbered as a further channel, and there are only {channel_count}. "
                "Move it away, or name it as the first channel of its own case (NAME_0000)."
            )
        return [read_single(self.numbered[number]) for number in wanted]

    def _expected(self, channels: Mapping[int, str]) -> str:
        return ", ".join(f"{self.name}_{n:04} for {name}" for n, name in channels.items())


def read_single(path: Path) -> Volume:
    volumes = read_volumes(path)
    if len(volumes) > 1:
        raise InputError(f"{path} holds {len(volumes)} volumes where one is expected.")
    return volumes[0]


def case_name(text: str) -> str:
    """macOS stores an accent in a file name apart from its letter; typed text does not."""
    return unicodedata.normalize("NFC", text)


def printable(name: str) -> str:
    """Differs from ``name`` only if that came from a file name that is not UTF-8."""
    return name.encode(errors="replace").decode()


def images_by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in sorted(paths):
        if parts := split_ending(path):
            found[case_name(parts[0])].append(path)
    return dict(found)


def listing(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if folder.is_dir() else []


def group_into_cases(paths: Iterable[Path], channel_count: int) -> list[Case]:
    """Cases from files named ``CASE_0000``, ``CASE_0001`` and so on, or just ``CASE``."""
    stems = images_by_stem(paths)
    split = {stem: parts for stem in stems if (parts := _CHANNEL_SUFFIX.fullmatch(stem))}
    # Without a lung_0000, the number in lung_0101 is part of the case's name.
    numbered = {parts[1] for parts in split.values() if int(parts[2]) < channel_count}
    slots: dict[str, dict[int | None, list[Path]]] = defaultdict(dict)
    for stem, files in stems.items():
        parts = split.get(stem)
        name, number = (parts[1], int(parts[2])) if parts and parts[1] in numbered else (stem, None)
        slots[name][number] = files
    return [_case(name, slots[name]) for name in sorted(slots)]


def rivals(files: Iterable[Path]) -> str:
    return f"{' and '.join(map(str, files))} claim to be the same image. Keep one."


def _case(name: str, slots: dict[int | None, list[Path]]) -> Case:
    if name != (shown := printable(name)):
        return Case(shown, fault="its file name is not UTF-8. Rename it.")
    if None in slots and len(slots) > 1:
        return Case(name, fault=rivals(files[0] for files in slots.values()))
    for files in slots.values():
        if len(files) > 1:
            return Case(name, fault=rivals(files))
    numbered = {number: files[0] for number, files in slots.items() if number is not None}
    return Case(name, numbered) if numbered else Case(name, stacked=slots[None][0])
