"""``autogtv select``."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from autogtv.console import log
from autogtv.errors import InputError
from autogtv.evaluation.choosing import Choice, Outcome, choose
from autogtv.evaluation.overlap import dice_scores
from autogtv.fingerprint import Fingerprint
from autogtv.geometry import Box, Grid, Volume
from autogtv.io.cases import listing
from autogtv.io.datasets import Dataset
from autogtv.io.images import read_grid, split_ending
from autogtv.io.labels import read_labels
from autogtv.io.outputs import check_replaceable, contour_path, discard, write_image
from autogtv.parallel import map_cases
from autogtv.preprocessing.cleaning import remove_specks
from autogtv.preprocessing.restoration import restore_labels
from autogtv.probabilities import load_probabilities
from autogtv.selection import Selection
from autogtv.workflows.models import (
    Model,
    evidence_of,
    nothing_trained,
    score_caveats,
    trained_models,
)
from autogtv.workflows.projects import current_data, open_project
from autogtv.workflows.summaries import aligned, trial_rows
from autogtv.workspace import Workspace


def select(
    *, dataset: str | Path | None = None, workspace: str | Path | None = None, advise: bool = True
) -> Selection:
    """Chooses the ensemble and its post-processing from out-of-fold predictions alone."""
    space = Workspace.at(workspace)
    project = open_project(space, dataset)
    data, fingerprint = current_data(project)
    models = trained_models(project)
    candidates, cases = _comparable(models)
    if not models:
        raise nothing_trained(space, project, None)
    if not cases:
        raise InputError(
            "no fold has been validated, so there is nothing to choose by: fold 'all' has no "
            "out-of-fold cases. Train a numbered fold, or go on to 'predict'."
        )
    for caveat in score_caveats(candidates):
        log.warning(caveat)
    log.info(f"Selecting for {project.name}, on {len(cases)} out-of-fold cases.")
    scorer = _Scorer(data, fingerprint, candidates, cases)
    search = choose(scorer.score, [model.plan.name for model in candidates], fingerprint)
    folders = {model.plan.name: model.folder.path.name for model in candidates}
    selection = Selection(
        members=tuple(folders[name] for name in search.choice.members),
        post_processing=search.choice.post_processing,
        score=search.outcome.dice.mean(),
        cases=len(cases),
        trials=tuple(search.trials),
        evidence=evidence_of(models),
    )
    earlier = [path for path in listing(project.selected_predictions) if split_ending(path)]
    for path in earlier:
        check_replaceable(path)
    project.selection_file.unlink(missing_ok=True)  # It must never stand beside others' contours.
    discard(earlier)
    scorer.write(search.choice, project.selected_predictions)
    selection.save(project.selection_file)
    log.info(aligned([("step", "score", "gain", "p", ""), *trial_rows(selection)]))
    log.info("The score is mean Dice, but a target that is rightly not found counts as 1.")
    log.info(f"Chose {' + '.join(search.choice.members)}. Wrote {project.selection_file}")
    if advise:
        log.info(f"Next: {space.command('report', project=project)}")
    return selection


def _comparable(models: Sequence[Model]) -> tuple[list[Model], list[str]]:
    """The cases of the most validated model, and the models that have validated all of them."""
    validated = {model.plan.name: set(model.folder.validated_cases()) for model in models}
    cases = max(validated.values(), key=len, default=set())
    for name, own in validated.items():
        if not own >= cases:
            log.warning(f"{name} has not validated all {len(cases)} cases, and is left out.")
    return [model for model in models if validated[model.plan.name] >= cases], sorted(cases)


class _Scorer:
    """Makes each case's contour as ``predict`` would, from the folds that never saw it."""

    def __init__(
        self, data: Dataset, fingerprint: Fingerprint, models: Sequence[Model], cases: list[str]
    ) -> None:
        self.targets = data.targets
        self.data = data
        wanted = set(cases)
        self.files = {case.name: case.label_file for case in data.cases if case.name in wanted}
        self.folds = {model.plan.name: model.folder.validated_cases() for model in models}
        scored = {name for name in cases if len(data.not_contoured(name)) < len(data.targets)}
        if not scored:
            raise InputError("no validation case has a contoured target to choose by.")
        groups = ([name for name in group if name in scored] for group in fingerprint.patients)
        self.patients = [group for group in groups if group]
        self.cases = cases

    def score(self, choice: Choice) -> Outcome:
        cases = self.cases
        results = map_cases(lambda case: self._score(choice, case), cases, "scoring")
        dice = {case: result[0] for case, result in zip(cases, results, strict=True)}
        by_patient = [np.mean([dice[name] for name in group]) for group in self.patients]
        return Outcome(np.array(by_patient), sum(result[1] for result in results))

    def write(self, choice: Choice, folder: Path) -> None:
        def write_case(case: str) -> None:
            like = self.files[case]
            labels = self._restore(choice, case, read_grid(like))
            remove_specks(labels, self.targets, choice.post_processing.least_component_mm3)
            write_image(contour_path(folder, case, like), labels, like)

        map_cases(write_case, self.cases, "writing")

    def _restore(self, choice: Choice, case: str, grid: Grid) -> Volume:
        paths = [self.folds[name][case].probabilities(case) for name in choice.members]
        return restore_labels(self.targets, [load_probabilities(path) for path in paths], grid)

    def _score(self, choice: Choice, case: str) -> tuple[float, int]:
        truth = read_labels(self.files[case], self.data.declared)
        box = Box.around(truth.array) or Box.of_shape((1, 1, 1))
        labels, labelled = self._restore(choice, case, truth.grid), truth.crop(box)
        before = labels.array[box.slices].copy()
        remove_specks(labels, self.targets, choice.post_processing.least_component_mm3)
        after = labels.array[box.slices]
        lost = sum(
            np.count_nonzero(t.mask(labelled.array) & t.mask(before) & ~t.mask(after))
            for t in self.targets
        )
        # Here alone, rightly finding nothing counts as 1: a false node must cost something.
        known = [
            target for target in self.targets if target.name not in self.data.not_contoured(case)
        ]
        scores = list(
            dice_scores(truth.array, labels.array, known, ignore=self.data.ignore).values()
        ) or [np.nan]
        return float(np.mean([1.0 if score is None else score for score in scores])), int(lost)
