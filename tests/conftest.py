import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import autogtv
from tests.support import TINY_RECIPE, write_dataset

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, suppress_health_check=HealthCheck
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["AUTOGTV_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("nnUNet_raw", None)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dataset(tmp_path):
    return write_dataset(tmp_path / "Dataset007_Balls")


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "tiny.toml"
    path.write_text(TINY_RECIPE)
    return path


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory, recipe, private_cache):
    folder = tmp_path_factory.mktemp("trained")
    data = write_dataset(folder / "Dataset007_Balls")
    workspace = folder / "autogtv_workspace"
    autogtv.plan_dataset(data, budget=10, device="cpu", planners=[recipe], workspace=workspace)
    return workspace, autogtv.train("tiny", 0, workspace=workspace)


@pytest.fixture
def trained(trained_once):
    """A copy, in the current folder, of a workspace with fold 0 trained."""
    return Path(shutil.copytree(trained_once[0], "autogtv_workspace"))


@pytest.fixture(scope="session")
def predictor(trained_once):
    return autogtv.Predictor(trained_once[1].model, device="cpu")
