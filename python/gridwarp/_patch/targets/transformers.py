"""The deformable attention of the models in transformers."""

import inspect
import sys
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from _gridwarp.redirect import Function, innermost

from ..._ops.attention import deformable_attention
from ..._ops.tracing import is_recording
from . import (
    NOT_FINITE,
    OTHER_DEVICE,
    OTHER_FORM,
    OTHER_OPTIONS,
    REFUSALS,
    TRACED,
    is_observed,
    refusal,
    take_over,
    with_gradient_order,
)
from .aten import takes_device_of

_KNOWN_VERSIONS = ("4.", "5.")
_NEEDED = {"value", "value_spatial_shapes", "sampling_locations", "attention_weights"}
_OPTIONAL = {
    "self", "value_spatial_shapes_list", "level_start_index", "im2col_step", "num_points_list",
    "method",
}  # fmt: skip


def _has_one_type(value: Tensor, locations: Tensor, weights: Tensor) -> bool:
    # The original promotes mixed types, and under autocast works in float32.
    is_raised = value.itemsize == 2 and torch.is_autocast_enabled(value.device.type)
    return value.dtype == locations.dtype == weights.dtype and not is_raised


def _attend(given: dict[str, Any]) -> Tensor | str:
    value, locations = given["value"], given["sampling_locations"]
    weights, points = given["attention_weights"], given.get("num_points_list")
    shapes = given.get("value_spatial_shapes_list", given["value_spatial_shapes"])
    if not all(isinstance(tensor, Tensor) for tensor in (value, locations, weights)):
        return OTHER_FORM
    if given.get("method", "default") != "default":
        return OTHER_OPTIONS
    if not takes_device_of(value):
        return OTHER_DEVICE
    if not _has_one_type(value, locations, weights):
        return "mixed dtypes"
    # On the CPU the original gives NaN at a location that is not finite, where we give zero.
    if torch.compiler.is_dynamo_compiling():
        if is_recording():
            return TRACED
        result = deformable_attention(value, shapes, locations, weights, points)
        is_lost = ~locations.flatten(3).isfinite().all(3, keepdim=True) & value.is_cpu
        by_head: Tensor = result.unflatten(2, value.shape[2:])
        return by_head.masked_fill(is_lost, torch.nan).flatten(2)
    if is_observed():
        return TRACED
    if value.is_cpu and not locations.detach().sum().isfinite():
        return NOT_FINITE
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


def _attempt_for(original: Function) -> Function:
    names = tuple(inspect.signature(original).parameters)

    def attempt(*arguments: Any, **keywords: Any) -> Any:
        try:
            return _attend({**dict(zip(names, arguments, strict=False)), **keywords})
        except REFUSALS as error:
            return refusal(error)

    return attempt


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
                take_over(owner, name, _attempt_for, undo)
