"""Noticing that a data set has changed since its fingerprint was taken."""

from collections.abc import Sequence

from autogtv.errors import InputError
from autogtv.files import text_digest
from autogtv.fingerprint import CaseFacts, FileStamp, Fingerprint
from autogtv.io.cases import Case
from autogtv.io.datasets import CASE_TABLE_FILE, SPLITS_FILE, Dataset, some


def check_unchanged(dataset: Dataset, fingerprint: Fingerprint) -> None:
    cases, tested = fingerprint.cases + fingerprint.held_out, {c.name for c in fingerprint.held_out}
    known = {case.name: case.files for case in cases}
    changed = sorted(set(known) ^ {case.name for case in dataset.cases})
    changed += [c.name for c in dataset.cases if c.name in known and _differs(c, known[c.name])]
    if (
        not changed
        and data_digest(dataset, cases, tested, fingerprint.incomplete) == fingerprint.data_digest
    ):
        return
    what = (
        f"case {some(changed)}" if changed else f"dataset.json, {SPLITS_FILE} or {CASE_TABLE_FILE}"
    )
    raise InputError(
        f"{dataset.name} has changed since it was planned: {what}. Run 'autogtv plan "
        f"{dataset.name}' again. Models that are already trained are kept."
    )


def data_digest(
    dataset: Dataset, cases: Sequence[CaseFacts], held_out: set[str], incomplete: Sequence[str]
) -> str:
    return text_digest(
        dataset.channels,
        [(target.name, target.values, target.written_as) for target in dataset.declared],
        [(fold.train, fold.val) for fold in dataset.splits],
        [
            (name, (r.patient, r.centre, r.held_out, *r.not_contoured))
            for name, r in dataset.table.items()
        ],
        sorted((case.name, [stamp.digest for stamp in case.files]) for case in cases),
        sorted(held_out),
        *incomplete,
    )


def _differs(case: Case, stamps: Sequence[FileStamp]) -> bool:
    return len(case.files) != len(stamps) or any(
        not path.is_file() or FileStamp.of(path, stamp).digest != stamp.digest
        for path, stamp in zip(case.files, stamps, strict=True)
    )
