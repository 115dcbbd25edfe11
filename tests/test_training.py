import json
import multiprocessing
import os
import subprocess
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from autogtv.devices import reduced_precision
from autogtv.errors import TrainingError
from autogtv.geometry import Box, Boxed, Grid
from autogtv.inference.tiling import TiledEnsemble
from autogtv.model_folder import FoldFolder
from autogtv.networks.weights import load_model
from autogtv.plan import Augmentation, Optimizer
from autogtv.prepared import PreparedCase, PreparedFile
from autogtv.probabilities import CERTAIN
from autogtv.training import trainer
from autogtv.training.augmentation import Augmenter
from autogtv.training.learner import Learner
from autogtv.training.loss import soft_dice
from autogtv.training.optimizers import build_optimizers, orthogonalised
from autogtv.training.sampling import PatchSampler
from autogtv.training.trainer import Setting, train_fold
from tests.support import dice, distance, small_plan

CPU = torch.device("cpu")
DEVICES = (
    ["cpu"] + ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
)
EVERYTHING = Augmentation(
    mirror_axes=("z", "y", "x"),
    warp_share=1,
    rotation_degrees=(40, 40, 40),
    zoom=1.2,
    cut_share=0.3,
    intensity=1,
)


def ball_case(shape=(24, 24, 24), spacing=(1, 1, 1), radius=5.0, noise=0.2):
    grid = Grid(shape, spacing)
    mask = distance(grid, grid.centre + 0.5) < radius
    image = mask + np.random.default_rng(0).normal(0, noise, shape)
    box = Box.around(mask)
    target = Boxed(box, mask[box.slices] * np.uint8(255))
    centres = np.insert(np.argwhere(mask), 0, 0, axis=1)
    return PreparedCase(image[None].astype(np.float16), (target,), centres), mask


def train(plan, name, workers=0, case=None):
    case = case or ball_case()[0]
    train_fold(plan, [lambda: case], FoldFolder(Path(name)), Setting(CPU, workers))
    return load_file(f"{name}/weights.safetensors")


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def test_a_stored_case_reads_back():
    case, _ = ball_case()
    PreparedCase(case.image, (None, *case.targets), case.centres).save(Path("case"))
    stored = PreparedFile(Path("case")).open()
    assert np.array_equal(stored.image, case.image)
    assert stored.targets[0] is None
    assert np.array_equal(stored.targets[1].values, case.targets[0].values)


@given(st.integers(0, 1000), st.sampled_from([None, "z", "y"]))
def test_image_and_target_move_together(step, slice_axis):
    case, _ = ball_case(noise=0)
    plan = small_plan(slice_axis=slice_axis, augmentation=EVERYTHING.changed(intensity=0))
    images, shares, _ = Augmenter(plan, CPU)(PatchSampler(plan, [lambda: case]).draw(step))
    assert torch.allclose(images, shares, atol=1e-4)


@given(st.integers(0, 1000))
def test_a_ball_stays_round_when_thick_slices_are_turned(step):
    spacing = (3, 1, 1)
    case, _ = ball_case((20, 60, 60), spacing, radius=9)
    turning = Augmentation(warp_share=1, rotation_degrees=(90, 90, 90))
    plan = small_plan(spacing=spacing, patch_size=(20, 60, 60), batch_size=1, augmentation=turning)
    _, shares, _ = Augmenter(plan, CPU)(PatchSampler(plan, [lambda: case]).draw(step))
    points = np.argwhere(shares[0, 0].numpy() > 0.5) * spacing
    spread = np.sqrt(np.linalg.eigvalsh(np.cov(points.T)))
    assert spread.max() / spread.min() < 1.2


def test_a_patch_that_is_not_warped_is_not_blurred():
    case, _ = ball_case()
    plan = small_plan(augmentation=Augmentation(mirror_axes=("x",)))
    images, *_ = Augmenter(plan, CPU)(PatchSampler(plan, [lambda: case]).draw(3))
    stored = np.append(case.image.astype(np.float32), 0)
    assert np.abs(images.numpy().ravel()[::37, None] - stored).min(axis=1).max() < 1e-4


def test_soft_dice_is_equation_8():
    p, g = torch.rand(2, 2, 1, 20, 20, 20, generator=torch.Generator().manual_seed(0))
    assert soft_dice(p, g).item() == pytest.approx(
        float(2 * (p * g).sum() / (p**2 + g**2).sum()), abs=1e-4
    )


@pytest.mark.parametrize("shape", [(16, 432), (64, 24)])
def test_orthogonalising_agrees_with_the_svd(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    in_own_basis = u.T @ orthogonalised([matrix, 1e-3 * matrix.flip(0)])[0] @ v.T
    assert torch.allclose(in_own_basis, in_own_basis.diag().diag(), atol=1e-2)
    assert 0.6 < in_own_basis.diag().min() <= in_own_basis.diag().max() < 1.3


@pytest.mark.parametrize(
    ("name", "momentum", "theirs"),
    [
        ("adam", 0.8, partial(torch.optim.AdamW, betas=(0.8, 0.999))),
        ("sgd", 0.8, partial(torch.optim.SGD, momentum=0.8)),
        ("sgd", 0, torch.optim.SGD),
    ],
)
def test_an_optimiser_agrees_with_torchs_class(name, momentum, theirs):
    model = torch.nn.Linear(3, 2)
    twin, settings = deepcopy(model), Optimizer(name=name, momentum=momentum, weight_decay=0.1)
    (own,) = build_optimizers(model, settings, recorded=False)
    own.scale_rate(0.5)
    for layer, optimizer in (
        (model, own),
        (twin, theirs(twin.parameters(), 0.01, weight_decay=0.1)),
    ):
        for _ in range(4):
            layer.zero_grad()
            layer(torch.eye(3)).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("family", "slice_axis"), [("dense", None), ("unet", None), ("ddnn", "z")])
def test_a_target_of_a_few_voxels_in_a_large_scan_is_learned(family, slice_axis, device):
    case, mask = ball_case((48, 64, 64), radius=1.9, noise=0.1)
    device = torch.device(device)
    plan = small_plan(
        family,
        slice_axis,
        steps=120,
        batch_size=8 if slice_axis else 2,
        precision=reduced_precision(device),
    )
    plan = plan.changed(optimizer=Optimizer(frozen_norm_share=0.2))
    fold = FoldFolder(Path("fold"))
    train_fold(plan, [lambda: case], fold, Setting(device, 0))
    (found,) = (
        TiledEnsemble(plan, [load_model(plan, fold.weights)], device).predict(case.image).maps
    )
    predicted = np.zeros(mask.shape, bool)
    predicted[found.box.slices] = found.values > CERTAIN / 2
    rows = [json.loads(line) for line in fold.metrics.read_text().splitlines()]
    assert dice(predicted, mask) > 0.8
    assert rows[-1]["step"] == 120
    assert rows[-1]["loss"] < rows[0]["loss"] / 2


def test_weights_depend_on_the_seed_and_not_on_the_workers():
    plan = small_plan(augmentation=EVERYTHING)
    alone = train(plan, "alone")
    assert same(alone, train(plan, "with_workers", workers=2))
    assert not same(alone, train(plan.changed(seed=1), "other_seed"))


@pytest.mark.parametrize("optimizer", ["muon", "adam", "sgd"])
def test_resuming_past_a_damaged_checkpoint_gives_the_same_weights(optimizer, monkeypatch, caplog):
    plan = small_plan(
        augmentation=EVERYTHING, optimizer=Optimizer(name=optimizer, frozen_norm_share=0.3)
    )
    unbroken = train(plan, "unbroken")
    learn = Learner.learn

    def interrupted(self, batch, step):
        if step == 6:
            raise KeyboardInterrupt
        return learn(self, batch, step)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(plan, "broken")
    os.truncate(max(Path("broken").glob("checkpoint*")), 5000)
    with caplog.at_level("INFO", "autogtv"):
        assert same(unbroken, train(plan, "broken"))
    assert "damaged" in caplog.text
    assert "Resuming at step 5" in caplog.text
    assert len(Path("broken/metrics.jsonl").read_text().splitlines()) == plan.steps


def test_a_patch_thinner_than_the_kernel_trains_as_in_float32():
    plan = small_plan(patch_size=(2, 16, 16))
    assert same(train(plan, "full"), train(plan.changed(precision="bfloat16"), "reduced"))


def test_nan_stops_training_and_leaves_no_model():
    case, _ = ball_case()
    case.image[...] = np.inf
    with pytest.raises(TrainingError, match="NaN by step 1"):
        train(small_plan(precision="bfloat16"), "fold", case=case)
    assert not list(Path("fold").glob("*.safetensors"))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_fault_shows_its_cause(workers):
    def missing():
        raise FileNotFoundError("the disk is gone")

    with pytest.raises(TrainingError, match="the disk is gone"):
        train_fold(small_plan(), [missing], FoldFolder(Path("fold")), Setting(CPU, workers))
    assert not multiprocessing.active_children()


def test_the_torch_side_imports_without_simpleitk():
    code = (
        "import sys; sys.modules['SimpleITK'] = sys.modules['nibabel'] = None;"
        "import autogtv.training.trainer, autogtv.inference.tiling"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
