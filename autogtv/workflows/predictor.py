"""A loaded model that contours files and arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from autogtv.console import log
from autogtv.devices import resolve_device, tune
from autogtv.documents import validate
from autogtv.errors import InputError
from autogtv.geometry import Array, Floats, Grid, Volume, floats, ints
from autogtv.inference.tiling import CERTAIN, TiledEnsemble
from autogtv.io.cases import Case
from autogtv.io.images import read_grid
from autogtv.io.outputs import write_contour
from autogtv.model_folder import ALL_CASES, ModelFolder
from autogtv.networks.weights import load_model
from autogtv.plan import Inference, Plan
from autogtv.preprocessing.checks import check_scan, covered_share
from autogtv.preprocessing.preparation import prepare_image
from autogtv.preprocessing.restoration import restore_labels

MIN_COVERED_SHARE = 0.5


@dataclass(frozen=True)
class Contour:
    """A label map on the grid of the image file ``like``."""

    labels: Volume
    like: Path


class Predictor:
    """The mean of a model's trained folds. Load it once, then contour any number of scans.

    ``model`` is a folder under ``models`` in a workspace, or a copy of one. Without ``folds``,
    every finished fold is used.
    """

    def __init__(
        self,
        model: str | Path,
        folds: Sequence[int | str] = (),
        *,
        device: str | None = None,
        mirror: bool = True,
        tile_step: float | None = None,
    ) -> None:
        folder = ModelFolder(Path(model))
        if not folder.plan_file.is_file():
            raise InputError(f"{model} is not a model folder: it has no plan.json.")
        plan = Plan.load(folder.plan_file)
        settings = {
            "tile_step": plan.inference.tile_step if tile_step is None else tile_step,
            "mirror_axes": plan.inference.mirror_axes * mirror,
        }
        self.plan = plan.changed(inference=validate(Inference, settings, "the prediction"))
        self.folds = _choose_folds(folder, folds)
        self.device = resolve_device(device)
        tune(self.device)
        models = [load_model(self.plan, folder.fold(name).weights) for name in self.folds]
        self._ensemble = TiledEnsemble(self.plan, models, self.device)

    def predict_volumes(self, volumes: Sequence[Volume], grid: Grid | None = None) -> Volume:
        """``volumes`` are the plan's channels, in order and each on any grid.

        The result lies on ``grid``, or else on that of the channel that was labelled in training.
        """
        plan = self.plan
        self._check_count(len(volumes))
        check_scan(plan.channels, volumes)
        image, working = prepare_image(plan, volumes)
        for channel, volume in zip(plan.channels[1:], volumes[1:], strict=True):
            if (share := covered_share(working, volume.grid)) < MIN_COVERED_SHARE * covered_share(
                working, volumes[0].grid
            ):
                log.warning(f"{channel.name} covers {share:.0%} of the body; distrust the rest.")
        maps = self._ensemble.predict(image)
        grids = {c.number: volume.grid for c, volume in zip(plan.channels, volumes, strict=True)}
        grid = grid or grids.get(plan.grid_channel, volumes[0].grid)
        return restore_labels(plan.targets, maps, CERTAIN, working, grid)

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
        """``images`` are the plan's channels in order, or one 4D file."""
        paths = [Path(p) for p in ([images] if isinstance(images, str | Path) else images)]
        case = Case("the scan", stacked=paths[0]) if len(paths) == 1 else None
        if case is None:
            self._check_count(len(paths))
            numbers = (channel.number for channel in self.plan.channels)
            case = Case("the scan", dict(zip(numbers, paths, strict=True)))
        contour = self.predict_case(case)
        if output is not None:
            write_contour(Path(output), contour.labels, contour.like, overwrite=overwrite)
        return contour.labels

    def predict_case(self, case: Case) -> Contour:
        wanted = {channel.number: channel.name for channel in self.plan.channels}
        volumes = case.read(wanted, self.plan.channel_count)
        like = case.file_of(self.plan.grid_channel) or case.files[0]
        return Contour(self.predict_volumes(volumes, read_grid(like)), like)

    def _check_count(self, count: int) -> None:
        names = [channel.name for channel in self.plan.channels]
        if count != len(names):
            raise InputError(f"the model needs {', '.join(names)}, and {count} image(s) are given.")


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
