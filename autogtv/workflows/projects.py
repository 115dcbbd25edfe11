"""Finding the data set that a command is about."""

from pathlib import Path

from autogtv.errors import InputError
from autogtv.io.datasets import matches_dataset
from autogtv.plan import Plan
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


def show_plan(
    configuration: str, *, dataset: str | Path | None = None, workspace: str | Path | None = None
) -> Plan:
    """The stored plan of a configuration, with any edits."""
    return open_project(Workspace.at(workspace), dataset).load_plan(configuration)
