"""Batch norm over the samples of all ranks, so that a team learns what one process would."""

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from autogtv.networks.layers import Norm
from autogtv.team import total_over_ranks


def share_norms(model: nn.Module, device: torch.device) -> None:
    if device.type == "cuda":
        nn.SyncBatchNorm.convert_sync_batchnorm(model)
        return
    for parent in list(model.modules()):
        for name, norm in list(parent.named_children()):
            if isinstance(norm, _BatchNorm):
                shared = SharedNorm(norm.num_features, norm.eps, norm.momentum)
                shared.load_state_dict(norm.state_dict())
                setattr(parent, name, shared)


class SharedNorm(Norm):
    """torch's own runs only on GPUs."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        values = features.movedim(1, -1).float()
        over = tuple(range(values.ndim - 1))
        own = values.new_tensor([values[..., 0].numel()])
        sums = total_over_ranks(torch.cat([values.sum(over), own]))
        count = sums[-1].detach()
        centred = values - (mean := sums[:-1] / count)
        variance = total_over_ranks(centred.square().sum(over)) / count
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum or 0)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum or 0)
            self.num_batches_tracked += 1
        normal = centred * (self.weight * (variance + self.eps).rsqrt()) + self.bias
        return normal.to(features.dtype).movedim(-1, 1)
