from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import autogtv
from autogtv.devices import reduced_precision
from autogtv.model_folder import FoldFolder, ModelFolder
from autogtv.networks.segmenter import Segmenter
from autogtv.networks.weights import load_model
from autogtv.plan import Augmentation
from autogtv.planning.planner import draft_plan
from autogtv.prepared import PreparedCase
from autogtv.training.learner import Learner
from autogtv.training.sampling import PatchSampler
from autogtv.training.trainer import Setting, train_fold
from tests.support import small_plan
from tests.test_planning import GPU, imagined, request
from tests.test_training import CPU, ball_case

EXACT = ["guo2019_dense", "guo2019_unet", "men2017_ddnn", "men2017_vgg16"]
THREE_TARGETS = {"GTVnx": 0, "GTVnd": 0, "CTV": 0}

GUO = "spacing = [4, 4, 4]\npatch_size = [16, 16, 16]\nepochs = 25\n[network]\n"
MEN = "spacing = [4, 3, 3]\npatch_size = [1, 24, 24]\nsteps = 600\n[network]\ndimensions = 2\n"
REDUCED = {
    "guo2019_dense": GUO + """family = "dense"
sizes = [{ widths = [8, 8], layers = [2, 2], stride = [1, 2, 2] }]
options = { first_width = 8, pointwise_transitions = true, head_kernel = 3 }""",
    "guo2019_unet": GUO + """family = "unet"
sizes = [{ widths = [32, 16], layers = [1, 1], stride = [2, 2, 2] }]
options = { separate_strides = true, up_kernel = 3 }""",
    "men2017_ddnn": MEN + """family = "ddnn"
sizes = [{ widths = [32, 16, 16], layers = [1, 1, 2], stride = [1, 2, 2] }]""",
    "men2017_vgg16": MEN + """family = "deeplab"
options = { rates = [1, 2] }
sizes = [{ widths = [16, 32], layers = [1, 2], stride = [1, 2, 2] }]""",
}  # fmt: skip


def exact_plan(name):
    men = name.startswith("men")
    data = imagined(
        175, offsets=THREE_TARGETS if men else None, channels=("CT",) if men else ("CT", "PET")
    )
    return draft_plan(request(data, name, GPU, 86400))


def convolutions(module):
    return [layer for layer in module.modules() if isinstance(layer, nn.Conv2d | nn.Conv3d)]


@pytest.mark.parametrize(
    ("name", "parameters"), [("guo2019_dense", 5.58e6), ("guo2019_unet", 35.3e6)]
)
def test_guos_recipes_are_as_published(name, parameters):
    plan = exact_plan(name)
    assert plan.parameters == pytest.approx(parameters, rel=0.01)
    assert (plan.spacing, plan.patch_size, plan.batch_size) == ((2.5, 1, 1), (48, 128, 128), 1)
    assert (plan.steps, plan.keep_best_every) == (100 * 140, 140)
    assert [(c.windows[0].low, c.windows[0].high) for c in plan.channels] == [(-200, 200), (0, 10)]
    assert (plan.optimizer.name, plan.loss.cross_entropy) == ("adam", 0)


def test_the_dense_net_has_the_widths_of_table_b1():
    network = Segmenter(exact_plan("guo2019_dense")).network
    assert [block.outputs for block in network.encoder] == [96, 160, 240, 336, 112]
    assert [block.layers[0][0].in_channels for block in network.decoder] == [448, 336, 240, 160]
    assert [len(block.layers) for block in (*network.encoder, *network.decoder)] == [
        3,
        4,
        5,
        6,
        7,
        6,
        5,
        4,
        3,
    ]
    for transition in (*network.down[1:], *network.up):
        assert (transition[0].kernel_size, transition[0].stride) == ((1, 1, 1), (1, 2, 2))


def test_mens_networks_have_vgg_16s_convolutions():
    vgg = [64] * 2 + [128] * 2 + [256] * 3 + [512] * 6
    plans = [exact_plan(name) for name in EXACT[2:]]
    with torch.device("meta"):
        ddnn, deeplab = (Segmenter(plan).network for plan in plans)
    assert [c.out_channels for c in convolutions(ddnn.encoder)] == vgg
    assert [c.weight.shape for c in convolutions(ddnn.fully_connected)] == [
        (4096, 512, 7, 7),
        (4096, 4096, 1, 1),
    ]
    assert [c.out_channels for c in convolutions(deeplab.encoder)] == vgg
    assert [c.dilation[0] for c in convolutions(deeplab.encoder)] == [1] * 10 + [2] * 3
    assert [branch[0][0].dilation[0] for branch in deeplab.branches] == [6, 12, 18, 24]
    for plan in plans:
        assert (plan.optimizer.name, plan.optimizer.learning_rate, len(plan.targets)) == (
            "sgd",
            1e-4,
            3,
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", EXACT)
def test_one_step_at_full_size(name):
    plan = exact_plan(name)
    ball, _ = ball_case((48, 128, 128), radius=20)
    case = PreparedCase(
        100 * ball.image.repeat(len(plan.channels), 0),
        ball.targets * len(plan.targets),
        ball.centres,
    )
    learner = Learner(plan, CPU)
    before = [layer.weight.clone() for layer in convolutions(learner.model)]
    assert learner.learn(PatchSampler(plan, [lambda: case]).draw(0), 0).isfinite().all()
    for old, layer in zip(before, convolutions(learner.model), strict=True):
        assert layer.weight.isfinite().all()
        assert not torch.equal(old, layer.weight)


@pytest.mark.parametrize("name", EXACT)
def test_each_recipe_learns_at_reduced_size(name, dataset):
    # The published rates suit thousands of steps, and these have some hundreds.
    faster = f"\n[optimizer]\nlearning_rate = {0.003 if name.startswith('guo') else 0.02}"
    Path("reduced.toml").write_text(f'based_on = "{name}"\n{REDUCED[name]}{faster}')
    autogtv.plan_dataset(dataset, planners=["reduced.toml"], budget=15, device="cpu")
    trained = autogtv.train("reduced", 0)
    rows = ModelFolder(trained.model).fold(0).log_rows()
    assert trained.validations["0"].mean > 0.7
    assert sum("validation_dice" in row for row in rows) == (25 if name.startswith("guo") else 0)


@pytest.mark.parametrize("name", EXACT)
def test_16_bit_gradients_of_the_papers_layers_are_sound(name):
    plan = exact_plan(name)
    levels = [level.changed(width=16) for level in plan.network.levels]
    patch = (1, 256, 256) if name.startswith("men") else (48, 48, 48)
    model = Segmenter(
        plan.changed(network=plan.network.changed(levels=levels), patch_size=patch)
    ).eval()
    seen = {}
    for layer in model.modules():
        if isinstance(layer, nn.modules.conv._ConvNd):
            layer.register_forward_hook(lambda m, inputs, _: seen.update({m: inputs[0].detach()}))
    model(torch.rand(1, len(plan.channels), *patch))
    for layer, inputs in list(seen.items()):
        inputs, gradients = torch.rand_like(inputs), []
        for enabled in (False, reduced_precision(CPU) == "bfloat16"):
            with torch.autocast("cpu", enabled=enabled):
                gradients += torch.autograd.grad(layer(inputs).float().square().sum(), layer.weight)
        assert (gradients[0] - gradients[1]).norm() < 0.05 * gradients[0].norm(), layer


def test_the_best_weights_are_kept_and_not_the_last():
    plan, case, seen = small_plan(steps=6, keep_best_every=2), ball_case()[0], []

    def judge(model):
        seen.append(model.network.head.weight.clone())
        return [0.2, 0.9, 0.5][len(seen) - 1]

    fold = FoldFolder(Path("fold"))
    train_fold(plan, [lambda: case], fold, Setting(CPU, 0), judge)
    assert torch.equal(load_model(plan, fold.weights).network.head.weight, seen[1])
    assert not torch.equal(seen[1], seen[2])


def test_quarter_turns_stay_in_plane():
    plan, case = (
        small_plan(augmentation=Augmentation(quarter_turns=True), batch_size=40),
        ball_case()[0],
    )
    turns = np.unique(PatchSampler(plan, [lambda: case]).draw(0).affines[:, :, :3] + 0.0, axis=0)
    assert len(turns) == 4
    assert (turns[:, 0] == [1, 0, 0]).all()
    assert np.linalg.det(turns) == pytest.approx(1)
