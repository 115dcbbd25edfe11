"""Opening DICOM files, so that a damaged one gives a message that names it."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, dcmread
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.multival import MultiValue
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from autogtv.errors import InputError

PREAMBLE_BYTES = 128
# A file without a preamble starts with a low element of group 2 or 8.
_BARE_STARTS = tuple(bytes([group, 0, element, 0]) for group in (2, 8) for element in range(0x19))
_UNDEFINED_LENGTH = 0xFFFFFFFF
# pydicom parses a value when it is first used, so these can come from any line that reads one.
_PARSER_ERRORS = (
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
    *(EOFError, StopIteration, struct.error, zlib.error),
    *(BytesLengthException, InvalidDicomError),
)


def starts_as_dicom(start: bytes) -> bool:
    return start[PREAMBLE_BYTES : PREAMBLE_BYTES + 4] == b"DICM" or start.startswith(_BARE_STARTS)


def reading(path: object) -> AbstractContextManager[None]:
    return parsing(path, (*_PARSER_ERRORS, OSError, RuntimeError))


@contextmanager
def parsing(path: object, errors: tuple[type[Exception], ...] = _PARSER_ERRORS) -> Iterator[None]:
    """By default it lets a full disk through, so it may enclose work that also writes."""
    try:
        yield
    except errors as error:
        cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        raise InputError(f"{path} cannot be read ({cause}). Export it again.") from error


def read_file(path: Path | BinaryIO, *, pixels: bool = False) -> Dataset:
    with reading(path):
        dataset = dcmread(path, force=True, stop_before_pixels=not pixels)
        last = dataset.get_item(max(dataset.keys()))
        # pydicom takes what there is of a value that is cut short.
        whole = (_UNDEFINED_LENGTH, len(last.value or b"")) if last.is_raw else ()
        if isinstance(last, RawDataElement) and last.length not in whole:
            raise EOFError("it is cut short")
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit = dataset.original_encoding[0]
            syntax = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def text(dataset: Dataset, keyword: str) -> str:
    return as_text(dataset.get(keyword))


def as_text(value: object) -> str:
    """Several values are joined as the file has them, by backslashes."""
    parts = value if isinstance(value, MultiValue) else [] if value is None else [value]
    return "\\".join(map(str, parts)).strip(" \0")


def items(dataset: Dataset, *keywords: str) -> list[Dataset]:
    """The items at the end of a path of nested sequences, any of which may be missing."""
    found = [dataset]
    for keyword in keywords:
        found = [item for parent in found for item in parent.get(keyword) or ()]
    return found
