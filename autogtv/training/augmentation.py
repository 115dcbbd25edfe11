"""Applying a batch's drawn changes on the training device."""

import torch
from torch import Tensor
from torch.nn import functional

from autogtv.geometry import Array
from autogtv.plan import Channel, Plan
from autogtv.prepared import WHOLE_VOXEL
from autogtv.training.sampling import Batch

MIN_KNOWN_SHARE = 0.01


class Augmenter:
    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.plan = plan
        self.device = device
        self.generator = torch.Generator(device)
        self.indices = [torch.arange(size, device=device) for size in plan.patch_size]
        offsets = torch.meshgrid(*(i - (len(i) - 1) / 2 for i in self.indices), indexing="ij")
        self.offsets = torch.stack([*offsets, torch.ones_like(offsets[0])], dim=-1).view(-1, 4)
        backgrounds = [channel.background for channel in plan.channels]
        self.background = torch.tensor(backgrounds, device=device).view(-1, 1, 1, 1)

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor | None]:
        """Image patches, each voxel's share inside each target, and where that is known.

        The last is None if it is known everywhere.
        """
        self.generator.manual_seed(batch.seed)
        # With the background at zero, whatever lies outside a crop is sampled as background.
        images = self._tensor(batch.images) - self.background
        crops = torch.cat([images, self._tensor(batch.targets) / WHOLE_VOXEL], dim=1)
        patches = self._warp(crops, batch.affines) * self._in_view(batch.views)
        ends = [images.shape[1], images.shape[1] + len(self.plan.targets)]
        images, targets, ignored = patches.tensor_split(ends, dim=1)
        images = images + self.background
        if self.plan.augmentation.intensity:
            for index, channel in enumerate(self.plan.channels):
                images[:, index] = self._vary_intensity(images[:, index], channel, batch.part)
        known = None if batch.known.all() else self._tensor(batch.known)[..., None, None, None]
        if ignored.shape[1]:
            # In a voxel that is partly ignored, the share is of the part that is known.
            targets = (targets / (1 - ignored).clamp(min=MIN_KNOWN_SHARE)).clamp(max=1)
            known = (1 - ignored).clamp(min=0) * (1 if known is None else known)
        return images, targets, known

    def _tensor(self, array: Array | Tensor) -> Tensor:
        tensor = torch.as_tensor(array)
        tensor = tensor.float() if tensor.dtype == torch.float64 else tensor  # MPS has no float64.
        if self.device.type == "cuda" and not tensor.is_cuda:
            # Only from pinned memory does a copy not wait for the steps before it.
            return tensor.pin_memory().to(self.device, non_blocking=True).float()
        return tensor.to(self.device).float()

    def _warp(self, crops: Tensor, affines: Array) -> Tensor:
        # grid_sample counts from -1 to 1 across the crop, in order x, y, z.
        scaled = affines.copy()
        scaled[..., 3] += 0.5
        scaled *= [[2 / size] for size in crops.shape[2:]]
        scaled[..., 3] -= 1
        places = self.offsets @ self._tensor(scaled[:, ::-1].copy()).transpose(1, 2)
        grid = places.view(len(crops), *self.plan.patch_size, 3)
        return functional.grid_sample(crops, grid, align_corners=False)

    def _in_view(self, views: Array) -> Tensor:
        starts, stops = self._tensor(views).unbind(dim=1)
        z, y, x = (
            (index >= starts[:, axis, None]) & (index < stops[:, axis, None])
            for axis, index in enumerate(self.indices)
        )
        return (z[:, :, None, None] & y[:, None, :, None] & x[:, None, None, :]).unsqueeze(1)

    def _vary_intensity(self, values: Tensor, channel: Channel, part: slice) -> Tensor:
        """HU are calibrated and move little; uptake and MR contrast vary much between scans."""
        narrowest = min(window.high - window.low for window in channel.windows)
        if channel.z_score:
            gain, shift, noise = 1.3, 0.3, 0.15
        elif channel.units == "HU":
            gain, shift, noise = 1.1, 20.0, 20.0
        elif channel.units == "SUV":
            gain, shift, noise = 1.8, 0.0, 0.05
        else:
            gain, shift, noise = 1.1, 0.02 * narrowest, 0.02 * narrowest
        # Drawn for the whole batch, so that a sample gets the same on whichever rank it falls.
        whole = self.plan.batch_size
        draws = torch.rand((3, whole, 1, 1, 1), generator=self.generator, device=self.device)
        gains, shifts, noises = (2 * draws[:, part] - 1) * self.plan.augmentation.intensity
        grain = torch.randn(
            (whole, *values.shape[1:]), generator=self.generator, device=self.device
        )[part]
        varied: Tensor = values * gain**gains + shift * shifts + grain * noise * noises.clamp(min=0)
        return varied
