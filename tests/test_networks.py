from math import prod

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from autogtv.networks.cost import count_cost
from autogtv.networks.dense import DenseBlock
from autogtv.networks.layers import join
from autogtv.networks.registry import FAMILIES, family_names
from autogtv.networks.segmenter import Segmenter, apply_window
from autogtv.plan import Window
from autogtv.training.learner import Learner
from autogtv.training.sampling import PatchSampler
from tests.support import small_plan
from tests.test_shortcuts import noise_cases


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("slice_axis", [None, "z", "x"])
def test_every_family_maps_a_patch_to_logits_at_the_counted_cost(family, slice_axis):
    plan = small_plan(family, slice_axis)
    model = Segmenter(plan)
    with FlopCounterMode(display=False) as counter:
        logits = model(torch.randn(2, 1, *plan.patch_size))
    logits.sum().backward()
    cost = count_cost(plan.network, 1, 1)
    assert logits.shape == (2, 1, *plan.patch_size)
    assert all(weights.grad.any() for weights in model.parameters())
    assert cost.flops * 2 * prod(plan.patch_size) == counter.get_total_flops()
    assert cost.parameters == sum(weights.numel() for weights in model.parameters())


def check_contract(family, slice_axis=None):
    """It learns, survives a round trip, and judges each sample by itself when it predicts."""
    plan = small_plan(family, slice_axis)
    learner, patches = Learner(plan, torch.device("cpu")), torch.randn(2, 1, *plan.patch_size)
    batch = PatchSampler(plan, noise_cases()).draw(0)
    losses = [learner.learn(batch, step)[0] for step in range(8)]
    assert losses[-1] < losses[0]
    again = Segmenter(plan)
    again.load_state_dict(learner.model.state_dict())
    logits = learner.model.eval()(patches)
    assert logits.shape == (2, 1, *plan.patch_size)
    torch.testing.assert_close(again.eval()(patches[:1]), logits[:1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", family_names())
@pytest.mark.parametrize("slice_axis", [None, "z"])
def test_the_contract_of_every_registered_family(family, slice_axis):
    check_contract(family, slice_axis)


def test_each_dense_layer_reads_all_before_it():
    block = DenseBlock(48, 16, 3, (3, 3, 3), keep_input=True)
    assert [layer[0].in_channels for layer in block.layers] == [48, 64, 80]
    assert block(torch.zeros(1, 48, 2, 2, 2)).shape[1] == 96


def test_join_has_the_gradient_of_cat():
    maps = [torch.randn(2, n, 3, 2, 2, dtype=torch.float64, requires_grad=True) for n in (1, 3)]
    assert torch.equal(join(maps), torch.cat(maps, dim=1))
    assert torch.autograd.gradcheck(lambda *parts: join(parts), maps)


def test_windows():
    hu = apply_window(torch.tensor([-1000.0, 0.0, 900.0]), Window(low=-200, high=200))
    suv = apply_window(torch.tensor([0.0, 10.0, 120.0]), Window(low=0, high=10, curve="log"))
    assert hu.tolist() == [0, 0.5, 1]
    assert suv.tolist() == pytest.approx([0, 1, 2])


def test_joined_maps_may_be_changed_in_place():
    maps = [torch.randn(1, width, 3, 4, 5, requires_grad=True) for width in (2, 3)]
    ours, theirs = (
        torch.autograd.grad(joined.relu_().square().sum(), maps)
        for joined in (join(maps), torch.cat(maps, dim=1))
    )
    torch.testing.assert_close(ours, theirs)
