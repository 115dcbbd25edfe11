"""Running one configuration over as much of a scan as it takes."""

from collections.abc import Sequence
from dataclasses import dataclass

from autogtv.evaluation.review import USUALLY_PRESENT
from autogtv.geometry import Box, Grid, Volume
from autogtv.inference.tiling import TiledEnsemble
from autogtv.preprocessing.preparation import prepare_image
from autogtv.preprocessing.restoration import THRESHOLD
from autogtv.preprocessing.scope import Scope
from autogtv.probabilities import CERTAIN, Probabilities, place


@dataclass(frozen=True)
class Found:
    probabilities: Probabilities
    disagreement: Sequence[float | None]
    working: Grid
    unsearched_mm: float


def search_scan(ensemble: TiledEnsemble, volumes: Sequence[Volume], *, whole: bool) -> Found:
    """First the plan's region. More if a contour reaches its edge, and all if one is missing."""
    plan = ensemble.plan
    scope = Scope.of(plan, volumes)
    scope = scope.whole() if whole else scope
    usual = {name for name, share in plan.ranges.frequency.items() if share >= USUALLY_PRESENT}
    while True:
        image, working = prepare_image(plan, volumes, scope)
        tiled = ensemble.predict(image)
        probabilities = place(tiled.maps, working)
        found = {
            target.name: volume.grid.crop(box)
            for target, volume in zip(plan.targets, probabilities, strict=True)
            if volume and (box := Box.around(volume.array > THRESHOLD * CERTAIN))
        }
        wider = scope.widened_for(list(found.values()))
        if not found or not usual <= set(found):
            wider = wider.whole()
        if wider == scope:
            return Found(probabilities, tiled.disagreement, working, scope.unsearched_mm)
        scope = wider
