"""The samplers of other frameworks on torch tensors, with their names, defaults and layouts."""

from importlib import import_module
from types import ModuleType

from . import deformable_detr, onnx, paddle, tensorflow, tvm

__all__ = ["deformable_detr", "onnx", "paddle", "tensorflow", "tvm"]


def __getattr__(name: str) -> ModuleType:
    # These need NumPy and SimpleITK, and the rest of gridwarp does not.
    if name in ("scipy", "simpleitk"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
