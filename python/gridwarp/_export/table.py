"""The table that rewrites our operators in an exported program, by the rules in this folder."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from .. import _export
from .._ops.arguments import SharedOptions, checked_options


def _in_layout(result: Tensor, channels_last: bool) -> Tensor:
    """The program may take views that need the strides of our own result."""
    if channels_last:
        return result.movedim(1, -1).contiguous().movedim(-1, 1)
    return result.contiguous()


def _rewrite(name: str, *arguments: Any, **keywords: Any) -> Tensor:
    if name not in _export.__all__:
        _export.refuse(f"gridwarp::{name}")
    parameters = getattr(torch.ops.gridwarp, name).default._schema.arguments
    given = {parameter.name: parameter.default_value for parameter in parameters}
    given |= dict(zip(given, arguments, strict=False)) | keywords
    channels_last = given.get("channels_last", False)
    if "padding_mode" in given:
        # Only warp_flow lacks an option, and its flow is in pixels.
        given["options"] = checked_options(
            *(given.pop(field, True) for field in SharedOptions._fields)
        )
    elif name in ("resize", "interpolate"):
        is_pooled_volume = name == "interpolate" and given["mode"] == "area"
        is_pooled_volume &= given["input"].dim() == 5
        is_planar = suggest_memory_format(given["input"]) == torch.contiguous_format
        channels_last = not (is_planar or is_pooled_volume)
    return _in_layout(getattr(_export, name)(**given), channels_last)


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A table for ExportedProgram.run_decompositions, after which a program needs no gridwarp.

    What standard operators cannot express raises NotImplementedError, by name. So do the private
    operators, which another table leaves in place of the public ones: apply this one first, or
    merge the two.
    """
    names = (name.partition("::") for name in torch._C._dispatch_get_all_op_names())
    return {
        getattr(torch.ops.gridwarp, name).default: partial(_rewrite, name)
        for namespace, _, name in names
        if namespace == "gridwarp"
    }
