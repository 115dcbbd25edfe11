"""The command line. Each command is one call into the Python API."""

import atexit
import errno
import gc
import logging
import os
import sys
from typing import Annotated, NoReturn

import typer
from typer import Option

import autogtv
from autogtv.cli import contouring, dicom, learning
from autogtv.errors import AutogtvError

OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Self-configuring tumour contouring for radiotherapy. Start with: autogtv demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(dicom.import_, learning.plan, learning.show, learning.train, learning.select),
    *(contouring.predict, contouring.evaluate, learning.report, learning.run, learning.export),
    *(dicom.rtstruct, dicom.serve, learning.status, learning.demo),
):
    app.command(command.__name__.rstrip("_"))(command)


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


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print(f"warning: {record.getMessage()}", file=sys.stderr, flush=True)
        else:
            print(record.getMessage(), flush=True)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # torch makes very many objects that stay. Searching them for garbage while it loads, and again
    # at exit, takes over a second.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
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
