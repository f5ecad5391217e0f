"""What the rules share: refusals, dtypes, and the filters as functions of a distance."""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._ops.tracing import is_exporting_to_onnx, onnx_opset

MODES = {
    "nearest": "nearest",
    **dict.fromkeys(("linear", "bilinear", "trilinear"), "linear"),
    **dict.fromkeys(("cubic", "bicubic", "tricubic"), "cubic"),
}
RADII = {"linear": 1, "cubic": 2, "lanczos": 3}
# float32 holds these exactly.
_SMALL_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.uint16)


def refuse(what: str) -> NoReturn:
    target = "ONNX" if is_exporting_to_onnx() else "standard operators"
    raise NotImplementedError(f"gridwarp: {target} cannot express {what}")


def has_opset(least: int) -> bool:
    """True also where the target is not ONNX."""
    return not is_exporting_to_onnx() or onnx_opset() >= least


def is_always(condition: Any) -> bool:
    """Whether a condition on sizes holds for every input, and not only for the example."""
    return condition is True


def is_so_in_example(condition: Any) -> bool:
    """For choosing a way that is right for every input. It puts no limit on dynamic sizes."""
    return bool(condition.node.hint if isinstance(condition, torch.SymBool) else condition)


def check_storable(data: Tensor) -> None:
    is_wide_unsigned = data.dtype in (torch.uint16, torch.uint32, torch.uint64)
    if data.is_complex() or (is_wide_unsigned and torch.jit.is_tracing()):
        refuse(f"an input of dtype {data.dtype}")


def check_blendable(data: Tensor, mode: str) -> None:
    if data.dtype == torch.bool and mode != "nearest":
        refuse(f"an input of dtype {data.dtype} in this mode")


def as_floats(data: Tensor) -> Tensor:
    """In the type of the sums."""
    check_storable(data)
    if not (data.is_floating_point() or data.dtype in (*_SMALL_INTEGERS, torch.bool)):
        refuse(f"an input of dtype {data.dtype} in this mode")
    return data if data.dtype == torch.float64 else data.float()


def stored_as(result: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype == torch.bool:
        return result > 0.5
    if dtype in _SMALL_INTEGERS:
        result = result.round().clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return result.to(dtype)


def profile(mode: str, offset: Tensor, a: float) -> Tensor:
    """The weight of a tap that lies `offset` pixels from the position."""
    x = offset.abs().clamp(max=RADII[mode])
    if mode == "linear":
        return 1 - x
    if mode == "cubic":
        return torch.where(x < 1, ((a + 2) * x * x - x - 1) * (x - 1), a * (x - 1) * (x - 2) ** 2)
    angle = math.pi * x.clamp(min=1e-9)
    return 3 * angle.sin() * (angle / 3).sin() / angle**2
