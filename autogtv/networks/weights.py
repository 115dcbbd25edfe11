"""Tensors in safetensors files, with a checksum. Nothing here unpickles."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from autogtv.errors import InputError
from autogtv.files import atomic
from autogtv.networks.segmenter import Segmenter
from autogtv.plan import Plan

FORMAT_VERSION = 1


class DamagedFileError(InputError):
    pass


def save_tensors(path: Path, tensors: Mapping[str, Tensor], **notes: Any) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    notes |= {"format_version": FORMAT_VERSION, "checksum": _checksum(plain)}
    with atomic(path) as partial:
        partial.write_bytes(save(plain, {"autogtv": json.dumps(notes)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, framework="pt") as file:
            notes = json.loads((file.metadata() or {})["autogtv"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged, or is not an autogtv file.") from error
    if notes.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer autogtv. Upgrade to read it.")
    if notes.get("checksum") != _checksum(tensors):
        raise DamagedFileError(f"{path} is damaged: its checksum is wrong.")
    return tensors, notes


def load_model(plan: Plan, path: Path) -> Segmenter:
    tensors, notes = load_tensors(path)
    if notes.get("plan") != plan.digest:
        raise InputError(
            f"{path} was trained under another plan than the plan.json of its model folder. Undo "
            "the edit of that file, or put the fold back in its own model folder."
        )
    with torch.random.fork_rng(devices=[]):
        model = Segmenter(plan)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"the weights in {path} do not fit the network in its plan.") from error
    return model


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].numpy().tobytes(), checksum)
    return checksum
