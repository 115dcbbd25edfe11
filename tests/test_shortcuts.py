"""What is skipped, kept on the device or compiled changes nothing that matters."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import autogtv
from autogtv.geometry import Box, Boxed
from autogtv.inference.tiling import TiledEnsemble
from autogtv.networks.layers import Norm, with_norms_folded
from autogtv.networks.registry import FAMILIES
from autogtv.networks.segmenter import Segmenter
from autogtv.plan import Augmentation, Inference, Optimizer
from autogtv.prepared import PreparedCase
from autogtv.probabilities import CERTAIN
from autogtv.training.learner import Learner
from autogtv.training.resident import ResidentCases, sampler_for
from autogtv.training.sampling import PatchSampler
from tests.support import small_plan

CPU = torch.device("cpu")
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]
MIRRORED = small_plan(
    augmentation=Augmentation(mirror_axes=("z", "y", "x"), warp_share=0.5, zoom=1.2),
    inference=Inference(mirror_axes=("z", "y", "x")),
)


class Above(nn.Module):
    """Sees what is brighter than its level, and counts its tiles in a list that copies share."""

    tiles = []

    def __init__(self, level):
        super().__init__()
        self.level = level

    def forward(self, patches):
        self.tiles.append(len(patches))
        return 20 * (patches - self.level)


def whole_map(ensemble, image):
    Above.tiles.clear()
    whole, (found,) = np.zeros(image.shape[1:]), ensemble.predict(image).maps
    if found:
        whole[found.box.slices] = found.values / CERTAIN
    return whole, sum(Above.tiles)


@given(
    seed=st.integers(0, 2**32 - 1),
    shape=st.sampled_from([(12, 16, 16), (40, 20, 30), (3, 44, 48)]),
    step=st.sampled_from([0.25, 0.5, 0.75, 1]),
    slice_axis=st.sampled_from([None, "z"]),
    folds=st.integers(3, 6),
)
def test_no_minority_of_blind_folds_hides_a_lesion(seed, shape, step, slice_axis, folds):
    random = np.random.default_rng(seed)
    image, place = random.uniform(0, 0.1, (1, *shape)).astype(np.float16), random.integers(shape)
    image[0, ..., 30:] = 0
    image[(0, *place)] = 1
    inference = Inference(tile_step=step, mirror_axes=("y", "x"))
    plan = small_plan(
        slice_axis=slice_axis, augmentation=MIRRORED.augmentation, inference=inference
    )
    blind = random.permutation(folds) < (folds - 1) // 2
    quick, _ = whole_map(TiledEnsemble(plan, [Above(9 if b else 0.5) for b in blind], CPU), image)
    assert np.argwhere(quick > 0.5).tolist() == [place.tolist()]
    assert quick.max() == pytest.approx(1 - blind.mean(), abs=0.05)


def test_close_tiles_keep_a_small_lesion_whole():
    image = np.full((1, 40, 40, 40), 0.1, np.float16)
    image[0, 20, 20, 20] = 1
    plan = MIRRORED.changed(inference=Inference(tile_step=0.125, mirror_axes=("x",)))
    assert whole_map(TiledEnsemble(plan, [Above(0.5)], CPU), image)[0].max() > 0.95


def test_inside_a_scan_a_tile_needs_one_scout():
    image = np.random.default_rng(0).uniform(0, 0.1, (1, 88, 88, 88)).astype(np.float16)
    _, passes = whole_map(TiledEnsemble(MIRRORED, [Above(1)] * 5, CPU), image)
    assert 10**3 < passes < 1.2 * 10**3


def test_around_a_lesion_the_default_gives_what_thorough_gives():
    image = np.zeros((1, 16, 16, 16), np.float16)
    image[0, 4:9, 4:9, 4:9] = 1
    torch.manual_seed(0)
    lopsided = [nn.Conv3d(1, 1, 3, padding=1) for _ in range(5)]
    quick, thorough = (
        whole_map(TiledEnsemble(MIRRORED, lopsided, CPU, thorough=mode), image)[0]
        for mode in (False, True)
    )
    assert quick.any()
    assert np.array_equal(quick, thorough)


def test_thorough_asks_every_view_of_every_tile():
    image = np.zeros((1, 16, 16, 32), np.float16)
    assert (
        whole_map(TiledEnsemble(MIRRORED, [Above(1)] * 5, CPU, thorough=True), image)[1] == 3 * 40
    )
    assert whole_map(TiledEnsemble(MIRRORED, [Above(1)] * 5, CPU), image)[1] == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_folding_the_norms_changes_nothing(family):
    model, patches = Segmenter(small_plan(family)), torch.randn(2, 1, 16, 16, 16)
    model(patches * 3 + 1)
    folded = with_norms_folded(model)
    assert not any(isinstance(layer, Norm) for layer in folded.modules())
    assert model.training
    torch.testing.assert_close(folded(patches), model.eval()(patches))


def noise_cases():
    random, cases = np.random.default_rng(0), []
    for shape in ((10, 30, 20), (25, 18, 40)):
        target = Boxed(Box((2, 3, 4), (9, 15, 12)), random.integers(0, 256, (7, 12, 8), np.uint8))
        image = random.normal(size=(1, *shape)).astype(np.float16)
        cases.append(PreparedCase(image, (target,), np.array([[0, 5, 9, 8]])))
    return [lambda case=case: case for case in cases]


@pytest.mark.parametrize("device", DEVICES)
def test_cases_on_the_device_give_the_same_batches(device):
    cases = noise_cases()
    kept = ResidentCases(MIRRORED, cases, torch.device(device))
    resident = PatchSampler(MIRRORED, kept.outlines, kept.cut)
    for step in range(10):
        there, here = resident.draw(step), PatchSampler(MIRRORED, cases).draw(step)
        assert np.array_equal(there.images.cpu(), here.images)
        assert np.array_equal(there.targets.cpu(), here.targets)
        assert np.array_equal(there.affines, here.affines)


def losses(plan, device):
    learner, sampler = Learner(plan, torch.device(device)), PatchSampler(plan, noise_cases())
    return [learner.learn(sampler.draw(step), step)[0].item() for step in range(4)], learner.state()


class Fetches(TorchDispatchMode):
    """Collects the tensors whose values Python asks for. On a GPU, each would wait for it."""

    def __init__(self):
        super().__init__()
        self.fetched = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags):
            self.fetched.append(arguments[0])
        return operation(*arguments, **(keywords or {}))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_step_never_waits_for_the_device(family):
    plan, cases = small_plan(family, augmentation=Augmentation(intensity=1)), noise_cases()
    learner = Learner(plan, CPU)
    sampler = PatchSampler(plan, cases, ResidentCases(plan, cases, CPU).cut)
    with Fetches() as mode:
        measures = learner.learn(sampler.draw(0), 0)
        measures[0].item()
    # Adam keeps its step counts in main memory on any device.
    counts = [state["step"] for state in learner.optimizers[-1].state]
    assert len([t for t in mode.fetched if not any(t is count for count in counts)]) == 1


@NEEDS_GPU
@pytest.mark.parametrize("optimizer", ["muon", "adam", "sgd"])
def test_a_cuda_graph_learns_as_plain_steps_do_and_resumes(optimizer, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings = Optimizer(name=optimizer, learning_rate=0.003, frozen_norm_share=0.4)
    plan, gpu = MIRRORED.changed(steps=15, optimizer=settings), torch.device("cuda")
    sampler = PatchSampler(plan, noise_cases())

    def weights(learner, steps):
        for step in steps:
            learner.learn(sampler.draw(step), step)
        return torch.cat([value.detach().flatten() for value in learner.model.parameters()])

    first, resumed = Learner(plan, gpu), Learner(plan, gpu)
    start = weights(first, [])
    weights(first, range(5))
    resumed.restore({name: value.cpu() for name, value in first.state().items()})
    monkeypatch.setattr("autogtv.training.learner.replays_as_graph", lambda *_: False)
    plain = weights(Learner(plan, gpu), range(15))
    for learner in (first, resumed):
        assert (weights(learner, range(5, 15)) - plain).norm() < 0.05 * (plain - start).norm()


@NEEDS_GPU
@pytest.mark.parametrize("family", FAMILIES)
def test_a_cuda_graph_never_waits_for_the_device(family):
    plan = small_plan(family, precision="bfloat16", augmentation=Augmentation(intensity=1))
    gpu = torch.device("cuda")
    learner, (sampler, _) = Learner(plan, gpu), sampler_for(plan, noise_cases(), gpu)
    first, *_ = [learner.learn(sampler.draw(0), 0) for _ in range(3)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        *_, last = [learner.learn(sampler.draw(0), 0) for _ in range(10)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert last[0] < first[0]


def test_freezing_the_norms_compiles_nothing_late(monkeypatch):
    graphs, compile_ = [], torch.compile

    def backend(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda model, **_: compile_(model, backend=backend))
    plan = MIRRORED.changed(compiled=True, optimizer=Optimizer(frozen_norm_share=0.2))
    learner, batch = Learner(plan, CPU), PatchSampler(plan, noise_cases()).draw(0)
    learner.learn(batch, 0)
    at_first = len(graphs)
    learner.learn(batch, plan.steps - 1)
    assert len(graphs) == at_first > 1


def test_a_missing_compiler_does_not_stop_training(monkeypatch, caplog):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "cache")
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", ("/no/compiler",))
    _, state = losses(MIRRORED.changed(compiled=True), "cpu")
    assert "cannot be compiled" in caplog.text
    torch.testing.assert_close(state, losses(MIRRORED, "cpu")[1], rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_a_compiled_network_learns_the_same(device, caplog):
    assert losses(MIRRORED.changed(compiled=True), device)[0] == pytest.approx(
        losses(MIRRORED, device)[0], rel=1e-2
    )
    assert "cannot be compiled" not in caplog.text


def test_overlap_alone_gives_the_same_overlap(dataset, trained_once):
    folders = dataset / "labelsTr", trained_once[1].model
    full, quick = (
        next(iter(autogtv.evaluate(*folders, partial=True, overlap_only=only).values()))
        for only in (False, True)
    )
    assert "HD95" not in quick.metric_names
    for metric in quick.metric_names:
        assert quick.values("GTV", metric) == full.values("GTV", metric)


@NEEDS_GPU
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("batch", [1, 2])
def test_cuda_gives_the_gradients_of_the_cpu(family, batch):
    model = Segmenter(small_plan(family)).network.double()
    patches = torch.randn(batch, 1, 16, 16, 16, dtype=torch.float64)
    here, there = (
        torch.autograd.grad(model.to(d)(patches.to(d)).square().mean(), [*model.parameters()])
        for d in ("cpu", "cuda")
    )
    torch.testing.assert_close(there, here, check_device=False, rtol=1e-4, atol=1e-5)
