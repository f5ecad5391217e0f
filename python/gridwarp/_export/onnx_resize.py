"""ONNX's Resize node, whose options no operator of torch has."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._ops.tracing import size_tensor


def _attributes(mode: str, coordinate_mode: str, antialias: bool, a: float) -> dict[str, Any]:
    return {
        "mode": mode,
        "coordinate_transformation_mode": coordinate_mode.removesuffix("_float32"),
        "nearest_mode": "floor",
        "cubic_coeff_a": float(a),
        **({"antialias": 1, "exclude_outside": 1} if antialias else {}),
    }


class _TracedResize(torch.autograd.Function):
    """For the TorchScript-based exporter."""

    @staticmethod
    def forward(context: Any, input: Tensor, shape: Tensor, *options: Any) -> Tensor:
        mode, coordinate_mode, antialias, a = options
        result: Tensor = torch.ops.gridwarp.resize(
            input, shape.tolist()[2:], mode, coordinate_mode, antialias=antialias, cubic_coeff_a=a
        )
        return result

    @staticmethod
    def symbolic(graph: Any, input: Any, shape: Any, *options: Any) -> Any:
        absent = graph.op("prim::Constant")
        absent.setType(torch._C.OptionalType.ofTensor())
        # A suffix tells the type: s, i or f.
        attributes = {
            f"{key}_{type(value).__name__[0]}": value
            for key, value in _attributes(*options).items()
        }
        return graph.op("Resize", input, absent, absent, shape, **attributes)


def resize_node(
    input: Tensor, size: Sequence[int], mode: str, coordinate_mode: str, antialias: bool, a: float
) -> Tensor:
    options, lengths = (mode, coordinate_mode, antialias, a), [*input.shape[:2], *size]
    shape = size_tensor(lengths)
    if torch.jit.is_tracing():
        traced: Tensor = _TracedResize.apply(input, shape, *options)
        return traced
    return torch.onnx.ops.symbolic(
        "Resize",
        (input, None, None, shape),
        _attributes(*options),
        dtype=input.dtype,
        shape=lengths,
    )
