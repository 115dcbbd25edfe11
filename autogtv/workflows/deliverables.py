"""The files that ``predict`` writes for one case."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.special import entr

from autogtv import __version__
from autogtv.evaluation.review import Review
from autogtv.files import file_digest, text_digest, write_text
from autogtv.geometry import Volume
from autogtv.io.cases import Case, listing
from autogtv.io.outputs import (
    RECORDS_FOLDER,
    check_replaceable,
    contour_path,
    discard,
    is_ours,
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
    """Maps go into folders of their own, so that ``folder`` holds no image but the contours.

    ``share`` picks the cases that are this run's.
    """

    predictor: Predictor
    folder: Path
    overwrite: bool = False
    probabilities: bool = False
    uncertainty: bool = False
    share: slice = field(default_factory=lambda: slice(None))

    def deliver(self, case: Case) -> tuple[Path, Review]:
        like = self.predictor.grid_file(case)
        path = contour_path(self.folder, case.name, like)
        source = [
            case.fault,
            [(n, file_digest(p)) for n, p in enumerate(case.files) if p.is_file()],
            sorted(case.numbered),
        ]
        if review := self.finished(case.name, source, path):
            return path, review
        self.check_replaceable(case.name, path)
        contour = self.predictor.contour_case(case)
        self.write(contour, path, like)
        self.finish(case.name, source)
        return path, contour.review

    def finished(self, case: str, source: object, *contours: Path) -> Review | None:
        """The notes of an earlier run from the same ``source``, if all that it wrote is there."""
        mark, files = self._mark(case), [*contours, *self._picture_and_notes(case)]
        files += [self.folder / place / contours[0].name for place in self._map_folders()]
        if self.overwrite or not mark.exists() or mark.read_text() != self._stamp(source):
            return None
        return Review.load(self._picture_and_notes(case)[1]) if all(map(is_ours, files)) else None

    def finish(self, case: str, source: object) -> None:
        write_text(self._mark(case), self._stamp(source))

    def check_replaceable(self, case: str, *contours: Path) -> None:
        """Before the work, and before any of the case's files is replaced."""
        for planned in (*contours, *self._picture_and_notes(case)) * (not self.overwrite):
            check_replaceable(planned)

    def write(self, contour: Contour, path: Path, like: Path | None) -> None:
        picture, notes = self._picture_and_notes(contour.review.case)
        self._mark(contour.review.case).unlink(missing_ok=True)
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

    def _mark(self, case: str) -> Path:
        return self.folder / RECORDS_FOLDER / f"{case}.finished"

    def _stamp(self, source: object) -> str:
        return text_digest(__version__, self.predictor.digest, self._map_folders(), source)

    def _map_folders(self) -> list[Path]:
        targets = self.predictor.plan.targets * self.probabilities
        names = [f"{target.written_as}_{configuration_name(target.name)}" for target in targets]
        return [
            *(Path("probabilities", name) for name in names),
            *[Path("uncertainty")] * self.uncertainty,
        ]

    def _picture_and_notes(self, case: str) -> tuple[Path, Path]:
        return self.folder / f"{case}.png", self.folder / f"{case}.json"

    def _maps(self, contour: Contour) -> Iterator[tuple[Path, Volume]]:
        if not (self.probabilities or self.uncertainty):
            return
        grid = contour.labels.grid
        entropy = np.zeros(grid.shape, np.float32)
        for index in range(len(self.predictor.plan.targets)):
            whole = np.zeros(grid.shape, np.float32)
            if found := mean_probability(contour.probabilities, index, grid):
                place, p = found.box.slices, found.values.clip(0, 1)
                whole[place] = p
                entropy[place] = np.maximum(entropy[place], (entr(p) + entr(1 - p)) / np.log(2))
            if self.probabilities:
                yield self._map_folders()[index], Volume(whole, grid)
        if self.uncertainty:
            yield Path("uncertainty"), Volume(entropy, grid)
