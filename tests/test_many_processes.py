"""Several ranks, devices, shards and Slurm jobs, all as real processes."""

import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
import torch

import autogtv
from autogtv.networks.weights import load_tensors
from autogtv.workflows.launching import run_side_by_side
from tests.support import ball_scan, command, run, save
from tests.test_cli import wait_for
from tests.test_workflows import edit_plan

SGD = {"name": "sgd", "learning_rate": 0.05, "frozen_norm_share": 0.25}


def weights(workspace="autogtv_workspace"):
    (path,) = Path(workspace).glob("*/models/*/fold_1/weights.safetensors")
    return load_tensors(path)[0]


def test_two_ranks_make_the_updates_of_one_process(trained):
    edit_plan(steps=8, batch_size=3, precision="float32", optimizer=SGD)
    autogtv.train("tiny", 1, workspace=shutil.copytree(trained, "alone"))
    done = run("train", "tiny", 1, "-num_gpus", 2)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Training tiny, fold 1, of Dataset007_Balls on 2 x cpu") == 1
    torch.testing.assert_close(weights(), weights("alone"), rtol=1e-3, atol=1e-4)
    with pytest.raises(autogtv.InputError, match="a batch of 3 cannot be shared among 4"):
        autogtv.train("tiny", 2, gpus=4)


def start_ranks():
    """As two nodes would be: nothing but their connection ties one to the other."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    return [
        subprocess.Popen(
            command("train", "tiny", 1),
            env=os.environ | shared | {"RANK": str(rank)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]


def test_a_killed_rank_gives_an_error_and_the_run_resumes(trained):
    edit_plan(steps=250)
    first, second = start_ranks()
    wait_for("autogtv_workspace/*/models/*/fold_1/checkpoint_*", first)
    second.kill()
    assert "another process of this training has ended" in first.communicate(timeout=30)[1]
    ranks = start_ranks()
    outputs = [rank.communicate(timeout=120)[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    assert ("Resuming at step" in outputs[0], outputs[1]) == (True, "")
    assert autogtv.train("tiny", 1).validations["1"].mean > 0.7


def test_folds_train_side_by_side_and_log_for_tensorboard(trained, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    edit_plan(steps=5)
    run_side_by_side([("train", "tiny", fold, "--tensorboard") for fold in "12"], ["cpu", "cpu"])
    assert list(autogtv.status().folds["tiny"].values()) == ["-", "done", "done", "-", "-"]
    logged = events.EventAccumulator(str(autogtv.find_model() / "fold_2/tensorboard")).Reload()
    assert [event.step for event in logged.Scalars("soft_dice/GTV")] == [1, 2, 3, 4, 5]


def test_shards_share_the_cases_and_finished_ones_are_skipped(trained, dataset):
    def predict(**options):
        written = autogtv.predict(dataset / "imagesTr", "out", **options)
        return {name: path.stat().st_mtime_ns for name, path in written.items()}

    parts = [predict(shards=4, shard=shard) for shard in range(4)]
    assert sorted(name for part in parts for name in part) == [f"case{n}" for n in range(6)]
    before = predict()
    assert before == {name: time for part in parts for name, time in part.items()}
    save(dataset / "imagesTr/case1_0001.nii.gz", ball_scan(9)[1])
    Path("out/case2.png").unlink()
    assert [name for name, time in predict().items() if time != before[name]] == ["case1", "case2"]
    assert not set(predict(tile_step=1).items()) & set(before.items())


def slurm_is_up():
    return shutil.which("sinfo") and "idle" in subprocess.getoutput("sinfo -h -o %t")


@pytest.mark.slow
def test_a_pre_empted_slurm_job_resumes_and_shards_are_submitted(trained, dataset):
    if not slurm_is_up():
        pytest.skip("no idle Slurm")
    edit_plan(steps=2500)
    (job,) = autogtv.submit_training("tiny", 1, slurm_options=["comment=test"])
    deadline = time.monotonic() + 60
    while not list(trained.glob("*/models/*/fold_1/checkpoint_*")):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    # What Slurm sends before it takes a node away.
    subprocess.run(["scancel", f"--signal={signal.SIGUSR2.name}", job.job_id], check=True)
    while not list(trained.glob("*/models/*/fold_1/validation.json")):
        assert time.monotonic() < deadline + 240
        subprocess.getoutput(f"scontrol update jobid={job.job_id} starttime=now")
        time.sleep(1)
    assert "Resuming at step" in job.stdout()
    done = run("predict", "-i", dataset / "imagesTr", "-o", "out", "--slurm", "--shards", 2)
    assert done.returncode == 0, done.stderr
    while len(list(Path("out").glob("case*.nii.gz"))) < 6:
        assert time.monotonic() < deadline + 360
        time.sleep(1)
