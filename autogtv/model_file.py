"""A model as one zip file of JSON and safetensors. It is read in memory, and never unpacked."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pydantic import Field

from autogtv.documents import Document, Record
from autogtv.errors import InputError
from autogtv.geometry import Floats
from autogtv.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_ENTRIES, MAX_TEXT_BYTES, check_limit
from autogtv.plan import ConfigurationName, Modality, Units
from autogtv.selection import PostProcessing

CARD = "card.json"
USE = "Research software. A clinician must review every contour."
# Weights hardly shrink, so an entry that unpacks to far more than its size is no model's.
MAX_SHRINKING, SMALL_BYTES = 20, 2**24


class ChannelCard(Record):
    name: str
    modality: Modality
    units: Units


class TargetCard(Record):
    """Of the training cases: the share that have it, and its median volume."""

    name: str
    frequency: float
    median_cm3: float


class MemberCard(Record):
    """``dice`` is cross-validated, by target, over ``validated_cases``."""

    folds: tuple[ConfigurationName, ...] = Field(min_length=1)
    validated_cases: int
    dice: dict[str, float | None]


class ModelCard(Document):
    """Nothing here names or describes a single patient."""

    autogtv_version: str
    use: str = USE
    dataset: str
    notice: str = ""
    cases: int
    patients: int
    median_spacing_zyx: Floats
    channels: tuple[ChannelCard, ...]
    targets: tuple[TargetCard, ...]
    members: dict[ConfigurationName, MemberCard] = Field(min_length=1)
    post_processing: PostProcessing
    selection_score: float | None = None


def plan_entry(member: str) -> str:
    return f"{member}/plan.json"


def weights_entry(member: str, fold: str, *, coarse: bool = False) -> str:
    return f"{member}/fold_{fold}{'.coarse' * coarse}.safetensors"


def write_model_file(path: Path, card: ModelCard, entries: Mapping[str, Path]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(CARD), card.to_json() + "\n")
        for name, source in entries.items():
            archive.writestr(zipfile.ZipInfo(name), source.read_bytes())


def read_card(path: Path) -> ModelCard:
    """Refuses a file that holds anything but what its card lists."""
    card = ModelCard.parse(read_entry(path, CARD), f"{path}: {CARD}")
    known = {CARD, *map(plan_entry, card.members), *(f"{member}/" for member in card.members)}
    for member, described in card.members.items():
        known |= {
            weights_entry(member, f, coarse=c) for f in described.folds for c in (False, True)
        }
    with _opened(path) as archive:
        if strangers := sorted(set(archive.namelist()) - known):
            raise InputError(
                f"{path} holds {strangers[0]!r}, which is no part of an autogtv model, so it is "
                "not used. Export the model again."
            )
    return card


def read_entry(path: Path, name: str) -> bytes:
    with _opened(path) as archive:
        if name not in archive.namelist():
            raise InputError(f"{path} has no {name}, so it is not an autogtv model file.")
        size = archive.getinfo(name).file_size
        check_limit(size * name.endswith(".json"), MAX_TEXT_BYTES, f"bytes in {path}: {name}")
        with archive.open(name) as entry:
            return entry.read(size + 1)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file, _as_archive(path, file) as archive:
        yield archive


@contextmanager
def _as_archive(path: Path, file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
            check_limit(len(entries), MAX_ARCHIVE_ENTRIES, f"entries in {path}")
            most = min(MAX_ARCHIVE_BYTES, SMALL_BYTES + MAX_SHRINKING * path.stat().st_size)
            check_limit(sum(e.file_size for e in entries), most, f"unpacked bytes in {path}")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or is not a model file ({error}). Copy or export it again."
        ) from error
