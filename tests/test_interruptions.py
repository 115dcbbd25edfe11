"""Commands that are killed while they write, or that fill a real disk."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import autogtv
from tests.support import command, run, snapshot
from tests.test_import import patient
from tests.test_workflows import edit_plan


def kill_while_writing(words, folder, whole_files):
    """Once a file is half written, and ``whole_files`` more are there than at the start."""

    def look():
        names = [name for _, _, own in os.walk(folder) for name in own]
        return sum(not name.startswith(".") for name in names), any(".partial" in n for n in names)

    wanted = look()[0] + whole_files
    process = subprocess.Popen(command(*words), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        count, is_writing = look()
        if count >= wanted and is_writing:
            process.kill()
    return process.returncode == -signal.SIGKILL


def results(folder):
    files = snapshot(Path(folder))
    return {
        p.relative_to(folder): files[p] for p in files if "/." not in f"/{p.relative_to(folder)}"
    }


def test_predict_and_import_end_as_if_they_had_not_been_killed(trained, dataset):
    for name in "ABC":
        patient(name)
    for words in (
        ("predict", "-i", dataset / "imagesTr", "-o"),
        ("import", "--channels", "CT,PET", "--target", "GTVp", "export"),
    ):
        assert run(*words, f"{words[0]}_whole").returncode == 0
        assert kill_while_writing((*words, words[0]), words[0], 5)
        whole = results(f"{words[0]}_whole")
        assert all(
            whole[path] == content
            for path, content in results(words[0]).items()
            if path.suffix != ".csv"
        )
        assert run(*words, words[0]).returncode == 0
        assert results(words[0]) == whole


def test_plan_is_mended_by_planning_again(dataset, recipe, trained_once):
    words = "plan", dataset, "--planner", recipe, "--budget", "10s", "--device", "cpu"
    assert kill_while_writing(words, "autogtv_workspace", 2)
    assert "nothing is planned" in run("train", "tiny", 0).stderr
    autogtv.plan_dataset(dataset, budget=10, device="cpu", planners=[recipe])
    prepared = [
        results(Path(w, dataset.name, "prepared")) for w in ("autogtv_workspace", trained_once[0])
    ]
    assert prepared[0] == prepared[1]


@pytest.fixture
def small_disk():
    Path("disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", "disk"]
    if (
        not shutil.which("mount")
        or subprocess.run(mount, capture_output=True, check=False).returncode
    ):
        pytest.skip("a small disk cannot be mounted here")
    yield Path("disk").absolute()
    subprocess.run(["umount", "--lazy", Path("disk").absolute()], check=True)


def test_a_disk_that_fills_in_mid_training_loses_no_checkpoint(small_disk, trained):
    edit_plan(steps=500)
    unbroken = autogtv.train("tiny", 1).model / "fold_1/weights.safetensors"
    space = shutil.copytree(trained, small_disk / "work", ignore=shutil.ignore_patterns("fold_1"))
    words = "train", "tiny", 1, "--workspace", space
    process = subprocess.Popen(command(*words), stderr=subprocess.PIPE, text=True)
    while not list(space.glob("*/models/*/fold_1/checkpoint_*")):
        assert process.poll() is None
    while process.poll() is None:
        subprocess.run(
            f"cat /dev/zero >> {small_disk}/filler", shell=True, capture_output=True, check=False
        )
    assert "No space left on device. Make room" in process.communicate()[1]
    (small_disk / "filler").unlink()
    assert "Resuming at step" in run(*words).stdout
    assert (space / unbroken.relative_to(trained)).read_bytes() == unbroken.read_bytes()
