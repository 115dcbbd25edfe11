"""Frozen, validated records, and the versioned JSON files that hold them."""

import json
import re
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from autogtv.errors import InputError, ProblemsError
from autogtv.files import write_text
from autogtv.limits import read_limited

ModelT = TypeVar("ModelT", bound=BaseModel)

_LIST_OF_NUMBERS = re.compile(r"\[\n[-+\d.e,\s]+\]")


class Record(BaseModel):
    """An unknown key is an error, so that a typing slip never passes in silence."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **fields: Any) -> Self:
        return self.model_validate({**dict(self), **fields})


class Document(Record):
    """A record that is stored as a file of its own."""

    FORMAT_VERSION: ClassVar[int] = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(read_limited(path), path)

    @classmethod
    def parse(cls, text: bytes, path: object) -> Self:
        content = parse_json(text, path)
        if isinstance(content, dict):
            check_version(content.pop("format_version", None), cls.FORMAT_VERSION, path)
        return validate(cls, content, path)

    def to_json(self) -> str:
        content = {"format_version": self.FORMAT_VERSION, **self.model_dump(mode="json")}
        text = json.dumps(content, indent=2, ensure_ascii=False)
        return _LIST_OF_NUMBERS.sub(lambda found: json.dumps(json.loads(found[0])), text)

    def save(self, path: Path) -> None:
        write_text(path, self.to_json() + "\n")


class NewerFormatError(InputError):
    """The file is sound, and must not be replaced as a damaged one would be."""


def check_version(found: object, known: int, path: object) -> None:
    if isinstance(found, int) and found > known:
        raise NewerFormatError(
            f"{path} was written by a newer autogtv: it has format_version {found}, and this one "
            f"reads {known}. Upgrade autogtv."
        )
    if found != known:
        raise InputError(f"{path} has format_version {found!r}, and needs {known}.")


def read_json(path: Path) -> Any:
    return parse_json(read_limited(path), path)


def parse_json(content: bytes, path: object) -> Any:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value and found[key] != value:
                raise InputError(f"{path} gives {key!r} twice. Keep one.")
        return found

    try:
        return json.loads(content, object_pairs_hook=refuse_repeats)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested past the limit of some hundred levels.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def validate(model: type[ModelT], content: Any, source: object) -> ModelT:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        problems = []
        for fault in error.errors():
            cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
            place = ".".join(map(str, fault["loc"]))
            problems.append(f"{place}: " * bool(place) + cause.removeprefix("Value error, "))
        raise ProblemsError(str(source), problems) from error
