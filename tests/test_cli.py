"""Real processes, as a user starts and kills them."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import autogtv
from tests.support import command, run
from tests.test_workflows import edit_plan


def wait_for(pattern, process):
    deadline = time.monotonic() + 60
    while not list(Path().glob(pattern)):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_help_and_import_load_no_torch():
    code = "import sys, autogtv.cli; print({'torch', 'numpy', 'SimpleITK'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "predict" in run("--help").stdout


def test_show_prints_json(trained):
    plan = json.loads(run("show", "tiny").stdout)
    assert (plan["patch_size"], plan["spacing"], plan["batch_size"]) == ([16] * 3, [4] * 3, 2)
    assert plan["steps"] == 150
    assert plan["parameters"] > 1000


def test_nnunets_flags_are_accepted(trained):
    line = "predict -d 7 -c tiny -f 0 0 -o out -device cpu --disable_tta -step_size 1"
    done = run(*line.split())
    assert done.returncode == 0
    assert "Wrote 2 of 2 contour(s) to out" in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("plan Dataset404", "no data set"),
        ("plan Dataset404 --budget soon", "not a time"),
        ("train tiny 0 --workspace empty", "nothing is planned"),
        ("show 3d_unet", "Planned: tiny"),
        ("predict -f 3", "not trained"),
    ],
)
def test_bad_input_gets_one_message(trained, words, message):
    done = run(*words.split())
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_killed_training_resumes_to_the_same_weights(trained):
    edit_plan(steps=500)
    unbroken = autogtv.train("tiny", 1, workspace=shutil.copytree(trained, "second")).model
    process = subprocess.Popen(command("train", "tiny", 1, "--workers", 1))
    wait_for("autogtv_workspace/*/models/*/fold_1/checkpoint_*", process)
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(autogtv.InputError, match="already training"):
        autogtv.train("tiny", 1)
    (worker,) = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    resumed = run("train", "tiny", 1)
    weights = "fold_1/weights.safetensors"
    assert "Resuming at step" in resumed.stdout
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    assert (autogtv.find_model() / weights).read_bytes() == (unbroken / weights).read_bytes()


def test_ctrl_c_leaves_no_traceback(trained):
    edit_plan(steps=5000)
    process = subprocess.Popen(
        command("train", "tiny", 1),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for("autogtv_workspace/*/models/*/fold_1/metrics.jsonl", process)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130


def test_a_full_disk_gives_a_message_and_no_model(trained):
    edit_plan(steps=3)
    limit = (resource.RLIMIT_FSIZE, (20_000, 20_000))
    done = run("train", "tiny", 1, preexec_fn=lambda: resource.setrlimit(*limit))
    assert "Make room" in done.stderr
    assert not list(trained.glob("*/models/*/fold_1/*.safetensors"))


def test_a_script_with_no_main_guard_works_under_spawn(trained):
    edit_plan(steps=3)
    Path("script.py").write_text(
        "import multiprocessing, autogtv; multiprocessing.set_start_method('spawn')\n"
        "print(list(autogtv.train('tiny', 1, workers=2).validations))\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True).strip() == "['1']"
