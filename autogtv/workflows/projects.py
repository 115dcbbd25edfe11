"""Finding the data set that a command is about."""

from dataclasses import replace
from pathlib import Path

from autogtv.errors import InputError
from autogtv.fingerprint import Fingerprint
from autogtv.io.datasets import DESCRIPTION_FILE, Dataset, matches_dataset, open_dataset
from autogtv.plan import Plan
from autogtv.planning.freshness import check_unchanged
from autogtv.workspace import Project, Workspace


def open_project(workspace: Workspace, dataset: str | Path | None) -> Project:
    """The data set planned last, unless ``dataset`` names another."""
    last = workspace.project(workspace.state().dataset)
    if dataset is None:
        return last
    projects = workspace.projects()
    found = [project for project in projects if matches_dataset(Path(dataset).name, project.name)]
    if len(found) != 1:
        planned = ", ".join(project.name for project in projects)
        raise InputError(f"{str(dataset)!r} is not one of the planned data sets: {planned}.")
    return found[0]


def current_data(project: Project) -> tuple[Dataset, Fingerprint]:
    """The data set and its fingerprint. An error if they no longer agree."""
    fingerprint = Fingerprint.load(project.fingerprint_file)
    if not (fingerprint.folder / DESCRIPTION_FILE).is_file():
        raise InputError(f"{fingerprint.folder} is gone. Plan again with the data set's new path.")
    data = open_dataset(fingerprint.folder)
    check_unchanged(data, fingerprint)
    unknown = {case.name: case.not_contoured for case in fingerprint.cases + fingerprint.held_out}
    return replace(data, unknown=unknown), fingerprint


def show_plan(
    configuration: str, *, dataset: str | Path | None = None, workspace: str | Path | None = None
) -> Plan:
    """The stored plan of a configuration, with any edits."""
    return open_project(Workspace.at(workspace), dataset).load_plan(configuration)
