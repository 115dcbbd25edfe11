"""Loaded models that contour files and arrays."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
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
from autogtv.networks.weights import model_from
from autogtv.plan import Inference, Plan
from autogtv.preprocessing.checks import check_scan
from autogtv.preprocessing.cleaning import remove_specks
from autogtv.preprocessing.restoration import restore_labels
from autogtv.probabilities import Probabilities
from autogtv.stored_models import Member, open_model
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

    ``model`` is a model file, a folder under ``models`` in a workspace, a copy of one, or the
    ``selection.json`` that ``select`` wrote. Without ``folds``, every finished fold is used.
    ``whole_scan`` also searches where no training case had a target. ``thorough`` runs every fold
    on every mirror image of every tile. ``digest`` identifies the weights and these settings.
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
        stored = open_model(Path(model).expanduser(), folds)
        self.post_processing = stored.post_processing
        self.whole_scan = whole_scan
        self.device = resolve_device(device)
        tune(self.device)
        plans = [_with_settings(member.plan, mirror, tile_step) for member in stored.members]
        self.folds = {member.name: member.folds for member in stored.members}
        content = hashlib.sha256(repr((plans, self.post_processing, whole_scan, thorough)).encode())

        def load(member: Member, plan: Plan, *, coarse: bool) -> TiledEnsemble:
            models = []
            for fold in member.folds:
                weights, name = member.weights(fold, coarse=coarse)
                content.update(weights)
                models.append(model_from(plan, weights, name))
            return TiledEnsemble(plan, models, self.device, thorough=thorough)

        with explaining_memory(self.device, "give --device cpu"):
            self._members = [
                (
                    load(member, plan, coarse=False),
                    load(member, plan.coarse, coarse=True) if plan.coarse else None,
                )
                for member, plan in zip(stored.members, plans, strict=True)
            ]
        self.digest = content.hexdigest()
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
        for member, coarse in self._members:
            own = [by_number[channel.number] for channel in member.plan.channels]
            found = search_scan(member, own, coarse, whole=self.whole_scan)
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


def _with_settings(plan: Plan, mirror: bool, tile_step: float | None) -> Plan:
    settings = {
        "tile_step": plan.inference.tile_step if tile_step is None else tile_step,
        "mirror_axes": plan.inference.mirror_axes * mirror,
    }
    coarse = plan.coarse and _with_settings(plan.coarse, mirror, tile_step)
    return plan.changed(inference=validate(Inference, settings, "the prediction"), coarse=coarse)
