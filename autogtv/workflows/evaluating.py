"""``autogtv evaluate``."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from autogtv.console import log
from autogtv.errors import InputError, ProblemsError
from autogtv.evaluation.metrics import DEFAULT_TOLERANCE_MM
from autogtv.evaluation.results import Results, comparisons, score_files
from autogtv.evaluation.statistics import number_text, p_text
from autogtv.evaluation.summary import FORMAT_VERSION, case_rows, summary
from autogtv.io.case_table import read_case_table
from autogtv.io.cases import images_by_stem, listing, printable, rivals
from autogtv.io.datasets import CASE_TABLE_FILE, DESCRIPTION_FILE, file_in, some
from autogtv.io.description import Description
from autogtv.io.images import ENDINGS
from autogtv.io.outputs import check_replaceable, csv_text, write_document
from autogtv.model_folder import ModelFolder
from autogtv.plan import configuration_name
from autogtv.workflows.summaries import aligned

PRINTED = ("Dice", "HD95", "MSD", "SurfaceDice", "LesionF1")


def evaluate(
    reference: str | Path,
    *predicted: str | Path,
    output: str | Path | None = "summary.json",
    labels: str | Path | None = None,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    partial: bool = False,
    overlap_only: bool = False,
    overwrite: bool = False,
) -> dict[str, Results]:
    """Scores folders of label files against ``reference``, and compares them if there are several.

    A model folder stands for its out-of-fold predictions. ``labels`` is a dataset.json that names
    the targets; by default the one beside ``reference``, if there is one. ``partial`` allows cases
    that only one side has. With ``output`` None, nothing is written. ``overlap_only`` leaves out
    distances and lesions, which take most of the time.
    """
    if not predicted:
        raise InputError("give at least one folder of predictions.")
    if not tolerance_mm >= 0:
        raise InputError("--tolerance cannot be below 0 mm.")
    folders = _named([Path(folder) for folder in predicted])
    pairs = _pair_files(Path(reference), folders, partial=partial)
    places = _places(Path(output), list(folders)) if output else {}
    for path in places.values() if not overwrite else ():
        check_replaceable(path)
        check_replaceable(path.with_suffix(".csv"))
    beside = Path(os.path.abspath(reference)).parent / DESCRIPTION_FILE
    labels = labels or (beside if beside.is_file() else None)
    description = Description.load(Path(labels)) if labels else None
    targets, unknown = description.targets if description else None, {}
    if labels and targets:
        log.info(f"Targets as in {labels}")
        table_file = file_in(Path(labels).parent, CASE_TABLE_FILE)
        table = read_case_table(table_file, targets) if table_file.exists() else {}
        unknown = {name: row.not_contoured for name, row in table.items()}
    tolerance, ignore = None if overlap_only else tolerance_mm, description and description.ignore
    results = score_files(pairs, targets, tolerance, unknown, ignore or None)
    compared = comparisons(results)
    _log_results(results, compared)

    regions = description.listed_as_regions if description else set()
    for name, path in places.items():
        if name is None:
            content, rows = {"format_version": FORMAT_VERSION, "comparisons": compared}, compared
        else:
            content, rows = summary(results[name], regions), case_rows(results[name])
        write_document(path, json.dumps(content, indent=2) + "\n", overwrite=overwrite)
        write_document(path.with_suffix(".csv"), csv_text(rows), overwrite=overwrite)
        log.info(f"Wrote {path} and {path.with_suffix('.csv')}")
    return results


def label_files(folder: Path) -> dict[str, Path]:
    """By case."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    model = ModelFolder(folder)
    places = [model.fold(name).predictions for name in model.finished_folds()] or [folder]
    found = images_by_stem(path for place in places for path in listing(place))
    if not found:
        raise InputError(f"{folder} holds no label file ending in {', '.join(ENDINGS)}.")
    if unfit := [name for name in found if name != printable(name)]:
        raise InputError(f"the file name of {printable(unfit[0])} is not UTF-8. Rename it.")
    if doubles := [rivals(files) for files in found.values() if len(files) > 1]:
        raise ProblemsError(str(folder), doubles)
    return {name: files[0] for name, files in found.items()}


def _named(folders: Sequence[Path]) -> dict[str, Path]:
    """By the shortest end of their paths that tells them apart."""
    parts = [Path(os.path.abspath(folder)).parts for folder in folders]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [configuration_name(" ".join(path[-depth:])) for path in parts]
        if len(set(names)) == len(names):
            return dict(zip(names, folders, strict=True))
    raise InputError("the same folder of predictions is given twice.")


def _pair_files(
    reference: Path, folders: Mapping[str, Path], *, partial: bool
) -> dict[str, dict[str, tuple[Path, Path]]]:
    truths, pairs, problems = label_files(reference), {}, []
    for name, folder in folders.items():
        found = label_files(folder)
        pairs[name] = {case: (truths[case], found[case]) for case in truths if case in found}
        if not pairs[name]:
            raise InputError(f"no file in {folder} is named like one in {reference}.")
        if missing := [case for case in truths if case not in found]:
            problems.append(f"{folder} has no prediction for {some(missing)}.")
        if extra := [case for case in found if case not in truths]:
            problems.append(f"{reference} has no reference for {some(extra)} in {folder}.")
    if problems and not partial:
        advice = " Give --partial to score only the cases that both have."
        raise ProblemsError("the evaluation", [problem + advice for problem in problems])
    for problem in problems:
        log.warning(f"{problem} Left out.")
    return pairs


def _places(output: Path, names: Sequence[str]) -> dict[str | None, Path]:
    """Where each folder's summary goes. Under None: where their comparison goes."""
    if output.suffix.lower() != ".json":
        raise InputError(f"{output} must end in .json; the CSV is written beside it.")
    if len(names) == 1:
        return {names[0]: output}
    return {**{name: output.with_stem(f"{output.stem}_{name}") for name in names}, None: output}


def _log_results(results: Mapping[str, Results], compared: Iterable[Mapping[str, Any]]) -> None:
    printed = [m for m in PRINTED if m in next(iter(results.values())).metric_names]
    rows: list[tuple[str, ...]] = [("", "target", "cases", *printed)]
    for name, scores in results.items():
        for target in scores.targets:
            spreads = [scores.spread(target.name, metric) for metric in printed]
            cells = [
                f"{number_text(s.mean)} +- {number_text(s.sd)}"
                + f" ({s.undefined} undefined)" * bool(s.undefined)
                for s in spreads
            ]
            rows.append((name, target.name, str(len(scores.cases)), *cells))
    log.info(aligned(rows))
    for row in (row for row in compared if row["metric"] == "Dice"):
        log.info(
            f"Dice on {row['target']}, {row['first']} less {row['second']}: "
            f"{number_text(row['mean_difference'])} over {row['n']} cases; paired t-test p "
            f"{p_text(row['t_test_p'])}, Wilcoxon p {p_text(row['wilcoxon_p'])}"
        )
