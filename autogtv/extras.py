"""Libraries that only some features need."""

from importlib.util import find_spec

from autogtv.errors import InputError

_MODULES = {
    "onnx": ("onnx", "onnxscript", "onnxruntime"),
    "slurm": ("submitit",),
    "tensorboard": ("tensorboard",),
}


def require_extra(name: str) -> None:
    if missing := [module for module in _MODULES[name] if find_spec(module) is None]:
        raise InputError(
            f"this needs {', '.join(missing)}. In autogtv's folder, run: pip install '.[{name}]'"
        )
