"""The files that ``predict`` writes for one case."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import entr

from autogtv.evaluation.review import Review
from autogtv.geometry import Volume
from autogtv.io.cases import Case, listing
from autogtv.io.outputs import (
    check_replaceable,
    contour_path,
    discard,
    output,
    write_document,
    write_image,
)
from autogtv.plan import configuration_name
from autogtv.preprocessing.restoration import mean_probability
from autogtv.report.overlay import draw_overlay
from autogtv.workflows.predictor import Contour, Predictor


@dataclass(frozen=True)
class Delivery:
    """Maps go into folders of their own, so that ``folder`` holds no image but the contours."""

    predictor: Predictor
    folder: Path
    overwrite: bool = False
    probabilities: bool = False
    uncertainty: bool = False

    def deliver(self, case: Case) -> tuple[Path, Review]:
        like = self.predictor.grid_file(case)
        path = contour_path(self.folder, case.name, like)
        self.check_replaceable(case.name, path)
        contour = self.predictor.contour_case(case)
        self.write(contour, path, like)
        return path, contour.review

    def check_replaceable(self, case: str, *contours: Path) -> None:
        """Before the work, and before any of the case's files is replaced."""
        for planned in (*contours, *self._picture_and_notes(case)) * (not self.overwrite):
            check_replaceable(planned)

    def write(self, contour: Contour, path: Path, like: Path | None) -> None:
        picture, notes = self._picture_and_notes(contour.review.case)
        earlier_maps = [*listing(self.folder / "probabilities"), self.folder / "uncertainty"]
        discard(place / path.name for place in earlier_maps)
        for place, volume in self._maps(contour):
            write_image(self.folder / place / path.name, volume, like, overwrite=self.overwrite)
        scan = list(zip(self.predictor.channels, contour.volumes, strict=True))
        with output(picture, overwrite=self.overwrite) as partial:
            drawn = draw_overlay(scan, self.predictor.plan.targets, contour.labels)
            drawn.save(partial, compress_level=1)
        write_document(notes, contour.review.to_json() + "\n", overwrite=self.overwrite)
        write_image(path, contour.labels, like, overwrite=self.overwrite)

    def _picture_and_notes(self, case: str) -> tuple[Path, Path]:
        return self.folder / f"{case}.png", self.folder / f"{case}.json"

    def _maps(self, contour: Contour) -> Iterator[tuple[Path, Volume]]:
        if not (self.probabilities or self.uncertainty):
            return
        grid = contour.labels.grid
        entropy = np.zeros(grid.shape, np.float32)
        for index, target in enumerate(self.predictor.plan.targets):
            whole = np.zeros(grid.shape, np.float32)
            if found := mean_probability(contour.probabilities, index, grid):
                place, p = found.box.slices, found.values.clip(0, 1)
                whole[place] = p
                entropy[place] = np.maximum(entropy[place], (entr(p) + entr(1 - p)) / np.log(2))
            if self.probabilities:
                name = f"{target.written_as}_{configuration_name(target.name)}"
                yield Path("probabilities", name), Volume(whole, grid)
        if self.uncertainty:
            yield Path("uncertainty"), Volume(entropy, grid)
