"""The deformable attention of the models in transformers."""

import inspect
import sys
from contextlib import ExitStack, suppress
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ..._ops.attention import deformable_attention
from ..._ops.tracing import is_recording
from ..redirect import Function, innermost, redirect
from . import REFUSALS, is_observed, with_gradient_order
from .aten import takes_device_of

_KNOWN_VERSIONS = ("4.", "5.")
_NEEDED = {"value", "value_spatial_shapes", "sampling_locations", "attention_weights"}
_OPTIONAL = {
    "self", "value_spatial_shapes_list", "level_start_index", "im2col_step", "num_points_list",
    "method",
}  # fmt: skip


def _is_for_us(value: Tensor, locations: Tensor, weights: Tensor) -> bool:
    # The original promotes mixed types, and under autocast works in float32.
    is_raised = value.itemsize == 2 and torch.is_autocast_enabled(value.device.type)
    has_one_type = value.dtype == locations.dtype == weights.dtype and not is_raised
    return has_one_type and takes_device_of(value)


def _attend(given: dict[str, Any]) -> Tensor | None:
    """None for a call that is left to the original."""
    value, locations = given["value"], given["sampling_locations"]
    weights, points = given["attention_weights"], given.get("num_points_list")
    shapes = given.get("value_spatial_shapes_list", given["value_spatial_shapes"])
    if not all(isinstance(tensor, Tensor) for tensor in (value, locations, weights)):
        return None
    if given.get("method", "default") != "default" or not _is_for_us(value, locations, weights):
        return None
    # On the CPU the original gives NaN at a location that is not finite, where we give zero.
    if torch.compiler.is_dynamo_compiling():
        if is_recording():
            return None
        result = deformable_attention(value, shapes, locations, weights, points)
        is_lost = ~locations.flatten(3).isfinite().all(3, keepdim=True) & value.is_cpu
        by_head: Tensor = result.unflatten(2, value.shape[2:])
        return by_head.masked_fill(is_lost, torch.nan).flatten(2)
    if is_observed() or (value.is_cpu and not locations.detach().sum().isfinite()):
        return None
    # The gradients get the original's strides, on which the results of some of torch's own kernels
    # depend.
    locations = locations if points is None else with_gradient_order(locations, 0, 2, 1)
    return deformable_attention(
        with_gradient_order(value, 0, 2, 3, 1),
        shapes,
        locations,
        with_gradient_order(weights, 0, 2, 1),
        points,
    )


def _stand_in(original: Function) -> Function:
    names = tuple(inspect.signature(original).parameters)

    def attend(*arguments: Any, **keywords: Any) -> Any:
        result = None
        with suppress(*REFUSALS):
            result = _attend({**dict(zip(names, arguments, strict=False)), **keywords})
        return original(*arguments, **keywords) if result is None else result

    return attend


def patch(module: ModuleType, undo: ExitStack) -> None:
    if not getattr(sys.modules.get("transformers"), "__version__", "").startswith(_KNOWN_VERSIONS):
        return
    # Each model has its own copy of one of these.
    for owner, name in (
        (vars(module).get("MultiScaleDeformableAttention"), "forward"),
        (module, "multi_scale_deformable_attention"),
        (module, "multi_scale_deformable_attention_v2"),
    ):
        function = innermost(owner, name)
        if inspect.isfunction(function):
            names = set(inspect.signature(function).parameters)
            if _NEEDED <= names <= _NEEDED | _OPTIONAL:
                redirect(owner, name, _stand_in, undo)
