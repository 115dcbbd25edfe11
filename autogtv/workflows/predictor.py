"""Loaded models that contour files and arrays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from numpy.typing import ArrayLike

from autogtv.console import log
from autogtv.devices import explaining_memory, resolve_device, tune
from autogtv.documents import validate
from autogtv.errors import InputError
from autogtv.evaluation.overlap import disagreement_between
from autogtv.evaluation.review import Evidence, Review, review_contour
from autogtv.geometry import Array, Floats, Grid, Volume, floats, ints
from autogtv.inference.tiling import TiledEnsemble
from autogtv.io.cases import Case
from autogtv.io.images import read_grid
from autogtv.io.outputs import write_image
from autogtv.model_folder import ALL_CASES, ModelFolder
from autogtv.networks.weights import load_model
from autogtv.plan import Inference, Plan
from autogtv.preprocessing.checks import check_scan
from autogtv.preprocessing.cleaning import remove_specks
from autogtv.preprocessing.restoration import restore_labels
from autogtv.probabilities import Probabilities
from autogtv.selection import PostProcessing, Selection
from autogtv.workflows.searching import search_scan


@dataclass(frozen=True)
class Contour:
    """A label map, with what it was made from. ``probabilities`` has an entry for each model."""

    labels: Volume
    volumes: Sequence[Volume]
    probabilities: Sequence[Probabilities]
    review: Review


class Predictor:
    """The mean of trained folds. Load it once, then contour any number of scans.

    ``model`` is a folder under ``models`` in a workspace, a copy of one, or the ``selection.json``
    that ``select`` wrote. Without ``folds``, every finished fold is used. ``whole_scan`` also
    searches the parts of a long scan where no training case had a target. ``thorough`` runs every
    fold on every mirror image of every tile.
    """

    def __init__(
        self,
        model: str | Path,
        folds: Sequence[int | str] = (),
        *,
        device: str | None = None,
        mirror: bool = True,
        tile_step: float | None = None,
        whole_scan: bool = False,
        thorough: bool = False,
    ) -> None:
        path = Path(model)
        folders, self.post_processing = [ModelFolder(path)], PostProcessing()
        if path.is_file():
            selection = Selection.load(path)
            folders = [ModelFolder(path.parent / "models" / name) for name in selection.members]
            self.post_processing = selection.post_processing
        self.whole_scan = whole_scan
        self.device = resolve_device(device)
        tune(self.device)
        plans = [_load_plan(folder, mirror, tile_step) for folder in folders]
        self.folds = {f.path.name: _choose_folds(f, folds) for f in folders}
        self._members = [
            _load_ensemble(plan, folder, self.folds[folder.path.name], self.device, thorough)
            for plan, folder in zip(plans, folders, strict=True)
        ]
        self.plan = plans[0]
        needed = {channel.number: channel for plan in plans for channel in plan.channels}
        self.channels = tuple(needed[number] for number in sorted(needed))
        self.name = " + ".join(
            f"{plan.name} (fold {', '.join(names)})"
            for plan, names in zip(plans, self.folds.values(), strict=True)
        )

    def contour(
        self,
        volumes: Sequence[Volume],
        grid: Grid | None = None,
        *,
        case: str = "the scan",
        check: bool = True,
    ) -> Contour:
        """``volumes`` are the ``channels``, in order and each on any grid.

        The result lies on ``grid``, or else on that of the channel that was labelled in training.
        ``check`` refuses a scan that is blank, or in other units than the training cases.
        """
        self._check_count(len(volumes))
        if check:
            check_scan(self.channels, volumes)
        by_number = {c.number: volume for c, volume in zip(self.channels, volumes, strict=True)}
        grid = grid or by_number.get(self.plan.grid_channel, volumes[0]).grid
        targets, members, scores = self.plan.targets, [], defaultdict(list)
        unsearched = 0.0
        for member in self._members:
            own = [by_number[channel.number] for channel in member.plan.channels]
            found = search_scan(member, own, whole=self.whole_scan)
            members.append(found.probabilities)
            working, unsearched = found.working, max(unsearched, found.unsearched_mm)
            for target, score in zip(targets, found.disagreement, strict=True):
                if score is not None:
                    scores[target.name].append(score)
        labels = restore_labels(targets, members, grid)
        removed = remove_specks(labels, targets, self.post_processing.least_component_mm3)
        disagreement = {name: fmean(values) for name, values in scores.items()}
        for index, target in enumerate(targets):
            if (between := disagreement_between(members, index, working)) is not None:
                disagreement[target.name] = max(between, disagreement.get(target.name, 0.0))
        disagreement = {name: round(score, 4) for name, score in disagreement.items()}
        evidence = Evidence(labels, self.channels, volumes, disagreement, removed, unsearched)
        return Contour(
            labels, volumes, members, review_contour(case, self.name, self.plan, evidence)
        )

    def contour_case(self, case: Case, grid: Grid | None = None, *, check: bool = True) -> Contour:
        wanted = {channel.number: channel.name for channel in self.channels}
        volumes = case.read(wanted, self.plan.channel_count)
        grid = grid or read_grid(self.grid_file(case))
        return self.contour(volumes, grid, case=case.name, check=check)

    def grid_file(self, case: Case) -> Path:
        """The image whose grid and header a case's contour takes."""
        numbers = (self.plan.grid_channel, *(channel.number for channel in self.channels))
        return next(filter(None, map(case.file_of, numbers)), Path(case.name))

    def predict_volumes(self, volumes: Sequence[Volume], grid: Grid | None = None) -> Volume:
        """As ``contour``, but returns the labels alone, and logs the flags as warnings."""
        return _warned(self.contour(volumes, grid))

    def predict_arrays(self, channels: Sequence[ArrayLike], spacing: Floats) -> Array:
        """For channels on one grid, with axes z, y, x towards the head, the back and the left.

        That is how SimpleITK gives an axial scan. For anything else, use ``predict_volumes``.
        """
        arrays = [np.asarray(channel) for channel in channels]
        if len(spacing) != 3 or {a.ndim for a in arrays} != {3}:
            raise InputError("give a list of 3D arrays, one for each channel, and three spacings.")
        grid = Grid(ints(arrays[0].shape), floats(spacing))
        return self.predict_volumes([Volume(array, grid) for array in arrays]).array

    def predict_files(
        self,
        images: Sequence[str | Path] | str | Path,
        output: str | Path | None = None,
        *,
        overwrite: bool = False,
    ) -> Volume:
        """``images`` are the ``channels`` in order, or one 4D file."""
        paths = [Path(p) for p in ([images] if isinstance(images, str | Path) else images)]
        if len(paths) == 1:
            case = Case(paths[0].name, stacked=paths[0])
        else:
            self._check_count(len(paths))
            numbers = (channel.number for channel in self.channels)
            case = Case(paths[0].name, dict(zip(numbers, paths, strict=True)))
        labels = _warned(self.contour_case(case))
        if output is not None:
            write_image(Path(output), labels, self.grid_file(case), overwrite=overwrite)
        return labels

    def _check_count(self, count: int) -> None:
        names = [channel.name for channel in self.channels]
        if count != len(names):
            raise InputError(f"the model needs {', '.join(names)}, and {count} image(s) are given.")


def _warned(contour: Contour) -> Volume:
    for flag in contour.review.flags:
        log.warning(f"{contour.review.case}: {flag.message}.")
    return contour.labels


def _load_plan(folder: ModelFolder, mirror: bool, tile_step: float | None) -> Plan:
    if not folder.plan_file.is_file():
        raise InputError(f"{folder.path} is not a model folder: it has no plan.json.")
    plan = Plan.load(folder.plan_file)
    settings = {
        "tile_step": plan.inference.tile_step if tile_step is None else tile_step,
        "mirror_axes": plan.inference.mirror_axes * mirror,
    }
    return plan.changed(inference=validate(Inference, settings, "the prediction"))


def _load_ensemble(
    plan: Plan, folder: ModelFolder, folds: Sequence[str], device: torch.device, thorough: bool
) -> TiledEnsemble:
    with explaining_memory(device, "give --device cpu"):
        return TiledEnsemble(
            plan,
            [load_model(plan, folder.fold(n).weights) for n in folds],
            device,
            thorough=thorough,
        )


def _choose_folds(model: ModelFolder, wanted: Sequence[int | str]) -> list[str]:
    finished = model.finished_folds()
    chosen = list(dict.fromkeys(str(fold) for fold in wanted))
    if untrained := [name for name in chosen if name not in finished]:
        raise InputError(
            f"fold {', '.join(untrained)} of {model.path} is not trained. "
            f"Trained: {', '.join(finished) or 'none'}."
        )
    if not finished:
        raise InputError(f"{model.path} has no finished fold. Run 'autogtv train' to resume.")
    if not chosen and (unfinished := sorted(set(model.started_folds()) - set(finished))):
        log.warning(f"fold {', '.join(unfinished)} has not finished training, and is left out.")
    return chosen or [name for name in finished if name != ALL_CASES] or finished
