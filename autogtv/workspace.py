"""Where plans, prepared cases, models and predictions are kept."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from autogtv.documents import Document
from autogtv.errors import InputError
from autogtv.files import file_digest, text_digest
from autogtv.model_folder import ModelFolder
from autogtv.plan import Plan, configuration_name

DEFAULT_WORKSPACE = Path("autogtv_workspace")


class State(Document):
    """What a workspace remembers between commands."""

    dataset: str
    recommended: str


@dataclass(frozen=True)
class Project:
    """The work on one data set."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def fingerprint_file(self) -> Path:
        return self.path / "fingerprint.json"

    @property
    def prepared(self) -> Path:
        return self.path / "prepared"

    @property
    def selection_file(self) -> Path:
        return self.path / "selection.json"

    @property
    def selected_predictions(self) -> Path:
        """The out-of-fold contours of what ``select`` chose."""
        return self.path / "selected" / "validation"

    def schedule_file(self, request: str) -> Path:
        return self.path / "runs" / f"{request}.json"

    @property
    def report_file(self) -> Path:
        return self.path / "report.html"

    def plan_file(self, configuration: str) -> Path:
        return self.path / "plans" / f"{configuration}.json"

    def predictions(self, configuration: str, images: Path) -> Path:
        """Apart for each folder of images, since two may hold different scans under one name."""
        source = (images if images.is_dir() else images.parent).resolve()
        return (
            self.path / "predictions" / configuration / f"{source.name}-{text_digest(source)[:6]}"
        )

    def configurations(self) -> list[str]:
        return sorted(path.stem for path in (self.path / "plans").glob("[!.]*.json"))

    def load_plan(self, configuration: str) -> Plan:
        """``3d_dense`` also finds ``3d_dense_PET``, if that is its only variant but extensions."""
        planned = self.configurations()
        found = [name for name in planned if configuration in (name, configuration_name(name))] or [
            name for name in planned if name.startswith(f"{configuration}_")
        ]
        found = (
            [min(found)]
            if found and all(n.startswith(min(found) + "_plus") for n in sorted(found)[1:])
            else found
        )
        if len(found) != 1:
            raise InputError(
                f"{self.name} has no plan {configuration!r}. Planned: {', '.join(planned)}."
            )
        # A copied plan file is a configuration of its own, under the file's name.
        return Plan.load(self.plan_file(found[0])).changed(name=configuration_name(found[0]))

    def save_plan(self, plan: Plan) -> Path | None:
        """A plan that this replaces may hold the user's edits. Returns where it is kept."""
        path, kept = self.plan_file(plan.name), None
        if path.exists() and path.read_bytes().splitlines() != plan.to_json().encode().splitlines():
            kept = path.parent / "earlier" / f"{plan.name}-{file_digest(path)[:8]}.json"
            kept.parent.mkdir(exist_ok=True)
            path.replace(kept)
        plan.save(path)
        return kept

    def model(self, plan: Plan) -> ModelFolder:
        """Named after the plan's content, so a changed plan never meets an earlier plan's model."""
        return ModelFolder(self.path / "models" / f"{plan.name}-{plan.digest}")

    def models_of(self, configuration: str) -> list[ModelFolder]:
        """Those with a finished fold, under any plan that it has had. The newest is last."""
        paths = (self.path / "models").glob(f"{configuration}-{'?' * 8}")
        models = map(ModelFolder, sorted(paths, key=os.path.getmtime))
        return [model for model in models if model.finished_folds()]


@dataclass(frozen=True)
class Workspace:
    path: Path

    @classmethod
    def at(cls, path: str | Path | None) -> "Workspace":
        return cls(Path(path or DEFAULT_WORKSPACE).expanduser())

    @property
    def state_file(self) -> Path:
        return self.path / "autogtv_state.json"

    def project(self, name: str) -> Project:
        return Project(self.path / name)

    def projects(self) -> list[Project]:
        return [Project(path.parent) for path in sorted(self.path.glob("*/fingerprint.json"))]

    def state(self) -> State:
        if not self.state_file.exists():
            raise InputError(
                f"nothing is planned in {os.path.abspath(self.path)}. Run 'autogtv plan DATASET' "
                "first, or give --workspace."
            )
        return State.load(self.state_file)

    def command(self, *words: str, project: Project | None = None) -> str:
        """A command line for this workspace that a user can paste into a shell."""
        if project and project.name != self.state().dataset:
            words += ("-d", project.name)
        if self.path != DEFAULT_WORKSPACE:
            words += ("--workspace", str(self.path))
        return shlex.join(["autogtv", *words])
