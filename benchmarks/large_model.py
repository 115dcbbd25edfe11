"""A five-fold model with a large network, quickly: python large_model.py RECIPE DEVICE FOLDER

What prediction skips depends on the weights, so they must find the generated tumour. They are
trained briefly on small patches, and copied to each fold.
"""

import sys
from pathlib import Path

from scans import generate

import autogtv
from autogtv.model_folder import ModelFolder
from autogtv.networks.weights import load_tensors, save_tensors
from autogtv.plan import Inference

STEPS, FOLDS, PATCH_IN_STRIDES = 120, 5, 3


def main(recipe: str, device: str, folder: str) -> None:
    data, model = generate("training", "Dataset001_Necks", 220, 6), ModelFolder(Path(folder))
    (large,) = autogtv.plan_dataset(data, planners=[recipe], device=device).plans.values()
    mirrors = ("z", "y", "x")
    large = large.changed(
        augmentation=large.augmentation.changed(mirror_axes=mirrors),
        inference=Inference(mirror_axes=mirrors),
        region={},
    )
    patch = [max(PATCH_IN_STRIDES * stride, 32) for stride in large.network.total_stride]
    small = large.changed(steps=STEPS, patch_size=patch, compiled=False)
    small.save(Path("autogtv_workspace", data.name, "plans", "small.json"))
    weights, _ = load_tensors(ModelFolder(autogtv.train("small", "all").model).fold("all").weights)
    large.save(model.plan_file)
    for fold in range(FOLDS):
        save_tensors(model.fold(fold).weights, weights, plan=large.digest)


if __name__ == "__main__":
    main(*sys.argv[1:])
