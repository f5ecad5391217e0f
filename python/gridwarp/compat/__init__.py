"""The samplers of other frameworks on torch tensors, with their names, defaults and layouts."""

from . import onnx, paddle, tensorflow, tvm

__all__ = ["onnx", "paddle", "tensorflow", "tvm"]
