"""Taking over a trained network for other targets."""

from collections.abc import Mapping

import torch
from torch import Tensor

from autogtv.networks.segmenter import Segmenter
from autogtv.plan import Plan


def transferred(weights: Mapping[str, Tensor], source: Plan, plan: Plan) -> dict[str, Tensor]:
    """For ``plan``, which has the network of ``source``.

    The last layer starts afresh, but for the targets that both have under one name.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(plan.seed)
        state = Segmenter(plan).state_dict()
        # Whatever the family, the last layer is what grows with the number of targets.
        wider = Segmenter(plan.changed(targets=plan.targets * 2)).state_dict()
    known = {target.name.casefold(): row for row, target in enumerate(source.targets)}
    for name, fresh in state.items():
        if fresh.shape == wider[name].shape:
            state[name] = weights[name]
        elif len(fresh) == len(plan.targets) and len(weights[name]) == len(source.targets):
            for row, target in enumerate(plan.targets):
                if target.name.casefold() in known:
                    fresh[row] = weights[name][known[target.name.casefold()]]
    return state
