"""The mean of some folds as an ONNX graph: prepared patches in, probabilities out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from autogtv.errors import AutogtvError
from autogtv.plan import Plan

TOLERANCE = 1e-3


class _Mean(nn.Module):
    def __init__(self, models: Sequence[nn.Module]) -> None:
        super().__init__()
        self.models = nn.ModuleList(models)

    def forward(self, patches: Tensor) -> Tensor:
        return torch.stack([model(patches).sigmoid() for model in self.models]).mean(dim=0)


@torch.no_grad()
def write_onnx(path: Path, plan: Plan, models: Sequence[nn.Module]) -> None:
    """The file is run by onnxruntime, and refused if that disagrees with torch."""
    mean, random = _Mean(models).eval(), np.random.default_rng(0)
    lows, highs = np.array([(c.windows[0].low, c.windows[0].high) for c in plan.channels]).T
    noise = random.uniform(lows, highs, (3, *plan.patch_size, len(plan.channels)))
    patches = torch.from_numpy(np.moveaxis(noise, -1, 1).astype(np.float32, order="C"))
    program = torch.onnx.export(
        mean,
        (patches[:2],),
        input_names=["patches"],
        output_names=["probabilities"],
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
        dynamo=True,
        verbose=False,
    )
    if program is None:
        raise AutogtvError("torch gave no ONNX graph. Upgrade it.")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    program.model.metadata_props["autogtv_plan"] = plan.to_json()
    program.save(path, external_data=False)
    (theirs,) = onnxruntime.InferenceSession(path).run(None, {"patches": patches.numpy()})
    apart = float(np.abs(theirs - mean(patches).numpy()).max())
    if not apart <= TOLERANCE:
        raise AutogtvError(f"onnxruntime and torch differ by {apart:.2g}, so no file is written.")
