"""Tensors in safetensors files, with a checksum. Nothing here unpickles."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from autogtv.documents import check_version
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
    return parse_tensors(path.read_bytes(), path)


def parse_tensors(content: bytes, path: object) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        tensors = load(content)
        # safetensors gives the notes only of a file. They follow the header's 8-byte length.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        notes = dict(json.loads(header["__metadata__"]["autogtv"]))
        version = notes["format_version"]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged, or is not an autogtv file.") from error
    check_version(version, FORMAT_VERSION, path)
    if notes.get("checksum") != _checksum(tensors):
        raise DamagedFileError(f"{path} is damaged: its checksum is wrong.")
    return tensors, notes


def load_model(plan: Plan, path: Path) -> Segmenter:
    return model_from(plan, path.read_bytes(), path)


def model_from(plan: Plan, content: bytes, path: object) -> Segmenter:
    tensors, notes = parse_tensors(content, path)
    if notes.get("plan") != plan.digest:
        raise InputError(
            f"{path} was trained under another plan than the plan.json of its model. Undo the edit "
            "of that file, or put the fold back in its own model."
        )
    with torch.random.fork_rng(devices=[]):
        model = Segmenter(plan)
    load_into(model, tensors, path)
    return model


def load_into(model: nn.Module, tensors: Mapping[str, Tensor], path: object) -> None:
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"the weights in {path} do not fit the network in its plan.") from error


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
