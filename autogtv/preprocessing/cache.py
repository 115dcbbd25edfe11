"""Prepared training cases, kept under the hash of their files and of the settings."""

from collections.abc import Collection, Sequence
from pathlib import Path

from autogtv.files import text_digest
from autogtv.fingerprint import Fingerprint
from autogtv.io.cases import Case
from autogtv.io.datasets import Dataset
from autogtv.io.labels import read_labels
from autogtv.parallel import map_cases
from autogtv.plan import Plan
from autogtv.prepared import FORMAT_VERSION, PreparedFile
from autogtv.preprocessing.preparation import prepare_case


class CaseCache:
    def __init__(self, folder: Path, dataset: Dataset, fingerprint: Fingerprint) -> None:
        self.folder = folder
        self.dataset = dataset
        self._content = {
            case.name: text_digest(*(stamp.digest for stamp in case.files))
            for case in fingerprint.cases
        }

    def fill(self, plans: Sequence[Plan], names: Collection[str], at_once: int) -> None:
        """Prepares what is not there yet. A case is read once for all ``plans``."""

        def missing(case: Case) -> dict[Path, Plan]:
            paths = {self._path(plan, case.name): plan for plan in plans}
            return {path: plan for path, plan in paths.items() if not _is_whole(path)}

        def prepare(case: Case) -> None:
            channels = self.dataset.channels
            volumes = case.read(dict(enumerate(channels)), len(channels))
            labels = read_labels(case.label_file, self.dataset.declared)
            for path, plan in missing(case).items():
                prepare_case(plan, [volumes[c.number] for c in plan.channels], labels).save(path)

        cases = [case for case in self.dataset.cases if case.name in names and missing(case)]
        map_cases(prepare, cases, "preparing", at_once)

    def file(self, plan: Plan, name: str) -> PreparedFile:
        missing = self.dataset.not_contoured(name)
        unknown = tuple(n for n, target in enumerate(plan.targets) if target.name in missing)
        return PreparedFile(self._path(plan, name), unknown)

    def _path(self, plan: Plan, name: str) -> Path:
        settings = text_digest(
            FORMAT_VERSION,
            plan.spacing,
            plan.body_margin_mm,
            plan.region,
            [(channel.number, channel.units, channel.z_score) for channel in plan.channels],
            [target.values for target in plan.targets],
            plan.ignore,
        )
        return self.folder / settings / f"{self._content[name]}.case"


def _is_whole(path: Path) -> bool:
    try:
        PreparedFile(path)
    except (OSError, ValueError, EOFError):
        return False
    return True
