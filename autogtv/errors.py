"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from pathlib import Path


class AutogtvError(Exception):
    """The message names the cause and the way out."""


class InputError(AutogtvError):
    """A file, folder or argument is not usable as it is."""


class IncompleteError(InputError):
    """Something is missing that may yet come."""


class OutOfMemoryError(AutogtvError):
    """A device had too little left, which may pass."""


class TrainingError(AutogtvError):
    """Training could not go on."""


class ProblemsError(InputError):
    """Several faults found in one pass, so that they can be mended in one pass."""

    def __init__(self, subject: str, problems: Iterable[str]) -> None:
        self.problems = tuple(problems)
        count = "1 problem" if len(self.problems) == 1 else f"{len(self.problems)} problems"
        super().__init__("\n  - ".join([f"{subject} has {count}:", *self.problems]))


class FailedCasesError(ProblemsError):
    """Some cases failed. The others' label files are in ``written``, by case."""

    def __init__(self, source: Path, problems: Iterable[str], written: dict[str, Path]) -> None:
        super().__init__(str(source), problems)
        self.written = written
