"""``autogtv report``."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from autogtv.console import log, progress
from autogtv.evaluation.results import Results, score_files
from autogtv.files import text_digest
from autogtv.geometry import Box, Volume, floats, ints
from autogtv.io.cases import Case
from autogtv.io.datasets import Dataset
from autogtv.io.images import read_grid
from autogtv.io.labels import read_labels
from autogtv.io.outputs import check_replaceable, contour_path, write_document, write_image
from autogtv.networks.weights import load_model
from autogtv.plan import Plan
from autogtv.preprocessing.preparation import prepare_image
from autogtv.report import charts
from autogtv.report.features import feature_maps
from autogtv.report.overlay import draw_overlay, lesion_centre
from autogtv.report.page import Page, Picture, Scores
from autogtv.report.tables import best_of, case_dice
from autogtv.selection import PostProcessing
from autogtv.workflows.evaluating import label_files
from autogtv.workflows.models import Model, current_selection, score_caveats, trained_models
from autogtv.workflows.predictor import Predictor
from autogtv.workflows.projects import current_data, open_project
from autogtv.workflows.summaries import fingerprint_rows, plan_rows, trial_rows
from autogtv.workspace import Project, Workspace

SELECTED = "(selected)"
OUT_OF_FOLD = "Each case is contoured by the fold that did not train on it."
TUNED = " A fine-tuned model may have, through its source."
HELD_OUT = "No model has seen these patients. Each is contoured by the mean of the folds."


@dataclass(frozen=True)
class _Entry:
    """A row of the tables: what ``Predictor`` takes, and its out-of-fold contours."""

    model: Path
    out_of_fold: Mapping[str, Path]
    state: str


def write_report(
    output: str | Path | None = None,
    *,
    device: str | None = None,
    names: bool = False,
    overwrite: bool = False,
    dataset: str | Path | None = None,
    workspace: str | Path | None = None,
) -> Path:
    """Writes one HTML page on the data, the plans, training and results, and returns its path.

    Held-out cases that a model has not contoured yet are contoured first. Cases are counted in
    the order of their names, which the page shows only with ``names``.
    """
    space = Workspace.at(workspace)
    project = open_project(space, dataset)
    path = project.report_file if output is None else Path(output)
    if not overwrite:
        check_replaceable(path)
    data, fingerprint = current_data(project)
    models = trained_models(project)
    plans = [project.load_plan(name) for name in project.configurations()]
    plans = [plan for plan in plans if plan.data_digest == fingerprint.data_digest]
    log.info(f"Reporting on {project.name}.")
    page = Page(
        dataset=project.name,
        notice=data.notice,
        facts=fingerprint_rows(fingerprint),
        volumes=charts.volume_histogram(fingerprint),
        plans={plan.name: plan_rows(plan) for plan in plans},
        curves=_curves(project, plans),
    )
    cases = {case.name: case for case in data.cases}
    shown = {
        name: name if names else f"case {n} of {len(cases)}" for n, name in enumerate(cases, 1)
    }
    entries = {model.plan.name: _entry(model, cases) for model in models}
    caveats = score_caveats(models)
    if selection := current_selection(project, models):
        page.trials = trial_rows(selection)
        if len(selection.members) > 1 or selection.post_processing != PostProcessing():
            state = f"{selection.to_json()} {[entry.state for entry in entries.values()]}"
            files = label_files(project.selected_predictions)
            entries[SELECTED] = _Entry(project.selection_file, files, state)
            caveats.append(f"{SELECTED} was chosen on these cases, so it scores a little high.")

    tested = [cases[facts.name] for facts in fingerprint.held_out]
    held_out = {name: _held_out(project, entry, tested, device) for name, entry in entries.items()}
    out_of_fold = {name: entry.out_of_fold for name, entry in entries.items()}
    patients = fingerprint.patients + fingerprint.held_out_patients
    tested_results, validated = _score(data, cases, held_out), _score(data, cases, out_of_fold)
    for title, note, results in (
        (
            "Held-out test",
            HELD_OUT + TUNED * any(p.is_fine_tuned for p in plans),
            tested_results,
        ),
        ("Cross-validation", " ".join([OUT_OF_FOLD, *caveats]), validated),
    ):
        if results:
            # Picked by cross-validation: the held-out patients must not choose a model.
            best = best_of(validated) if validated else next(iter(results))
            page.scores.append(Scores.of(title, note, results, best, patients))
            page.examples = page.examples or list(
                _examples(data, cases, models, best, results[best], shown)
            )
    page.features = _features(data, cases, models, shown)
    write_document(path, page.to_html(), overwrite=overwrite)
    following = space.command("predict", project=project)
    log.info(f"Wrote {path}\nNext: open it in a browser, then {following}")
    return path


def _entry(model: Model, cases: Mapping[str, Case]) -> _Entry:
    files = {
        name: contour_path(fold.predictions, name, cases[name].label_file)
        for name, fold in model.folder.validated_cases().items()
    }
    return _Entry(
        model.folder.path, files, f"{model.folder.finished_folds()} {model.plan.inference}"
    )


def _curves(project: Project, plans: list[Plan]) -> bytes | None:
    logs = {}
    for plan in plans:
        model = project.model(plan)
        rows = {
            fold: found for fold in model.started_folds() if (found := model.fold(fold).log_rows())
        }
        if rows:
            logs[plan.name] = rows
    return charts.learning_curves(logs) if logs else None


def _held_out(
    project: Project, entry: _Entry, cases: list[Case], device: str | None
) -> dict[str, Path]:
    folder = project.path / "held_out" / f"{entry.model.name}-{text_digest(entry.state)[:6]}"
    paths = {case.name: contour_path(folder, case.name, case.label_file) for case in cases}
    if missing := [case for case in cases if not paths[case.name].exists()]:
        predictor = Predictor(entry.model, device=device)
        with progress(f"contouring held-out cases with {predictor.name}", len(missing)) as advance:
            for case in missing:
                like = case.label_file
                labels = predictor.contour_case(case, read_grid(like), check=False).labels
                write_image(paths[case.name], labels, like)
                advance("")
    return paths


def _score(
    data: Dataset, cases: Mapping[str, Case], contours: Mapping[str, Mapping[str, Path]]
) -> dict[str, Results]:
    pairs = {
        name: {case: (cases[case].label_file, path) for case, path in files.items()}
        for name, files in contours.items()
        if files
    }
    return score_files(pairs, data.targets, unknown=data.unknown, ignore=data.ignore)


def _examples(
    data: Dataset,
    cases: Mapping[str, Case],
    models: list[Model],
    best: str,
    results: Results,
    shown: Mapping[str, str],
) -> Iterator[Picture]:
    dice = case_dice(results)
    ranked = sorted(dice, key=lambda name: -dice[name])
    channels = {c.number: c for model in models for c in model.plan.channels}
    places = {len(ranked) // 2: "Median", len(ranked) - 1: "Worst", 0: "Best"} if ranked else {}
    for place, title in sorted(places.items()):
        name = ranked[place]
        volumes = cases[name].read({n: c.name for n, c in channels.items()}, len(data.channels))
        files = results.cases[name]
        labels = [
            read_labels(p, data.declared) for p in (files.prediction_file, files.reference_file)
        ]
        content = io.BytesIO()
        scan = list(zip(channels.values(), volumes, strict=True))
        draw_overlay(scan, data.targets, *labels).save(content, "png")
        yield Picture(
            f"{title}: {shown[name]}, Dice {dice[name]:.3f} with {best}.", content.getvalue()
        )


def _features(
    data: Dataset, cases: Mapping[str, Case], models: list[Model], shown: Mapping[str, str]
) -> Picture | None:
    """From the best 3D Dense-Net, on the best of its validation cases that has a target."""
    dense = [
        m for m in models if (m.plan.network.family, m.plan.network.slice_axis) == ("dense", None)
    ]
    if not dense:
        return None
    model = max(dense, key=lambda model: model.folder.validation().mean or 0)
    plan, scores = model.plan, model.folder.validation().dice
    ranked = sorted(scores, key=lambda name: -sum(filter(None, scores[name].values())))
    for name in ranked:
        labels = read_labels(cases[name].label_file, data.declared)
        if box := Box.around(labels.array):
            break
    else:
        return None
    volumes: list[Volume] = cases[name].read(
        {c.number: c.name for c in plan.channels}, len(data.channels)
    )
    image, grid = prepare_image(plan, volumes)
    centre = np.rint(grid.to_index(lesion_centre(labels.crop(box)))).clip(
        0, np.array(grid.shape) - 1
    )
    network = load_model(plan, model.folder.validated_cases()[name].weights)
    maps = feature_maps(plan, network, image, ints(centre))
    caption = (
        f"Mean absolute output of each dense block of {plan.name} on {shown[name]}: axial above "
        "sagittal."
    )
    return Picture(
        caption, charts.feature_strip(maps, floats(np.multiply(plan.patch_size, plan.spacing)))
    )
