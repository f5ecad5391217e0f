"""Makes torch.compile call the operators that we take, which it would rewrite as slower loops.

The code that it caches names only torch's operators, and so runs anywhere. All this needs private
names of Inductor, so with an unknown torch, compiled code is stock's.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch._dispatch.python import no_python_dispatcher
from torch.fx import GraphModule, Node

from _gridwarp.redirect import Function, redirect
from _gridwarp.targets import takes_small_calls

from .aten import takes

_KNOWN_TORCHES = re.compile(r"2\.1[1-6]\.")
_LEAST_VALUES = 1 << 16
_BLENDING_MODES = ("linear", "bilinear", "trilinear", "bicubic")
_KEPT = (
    "grid_sampler_2d",
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_bicubic2d",
    "upsample_trilinear3d",
)


def interpolate_whole(*arguments: Any, **keywords: Any) -> Any:
    # The dispatcher's Python half takes these operators apart before Inductor sees them.
    with no_python_dispatcher():
        return F.interpolate(*arguments, **keywords)


def _is_worth_keeping(node: Node) -> bool:
    result = node.meta.get("example_value")
    if not isinstance(result, torch.Tensor) or not (result.is_cpu and result.is_floating_point()):
        return False
    values = result.numel()
    return not isinstance(values, int) or values >= _LEAST_VALUES or takes_small_calls()


def _is_plain_resize(node: Node) -> bool:
    """Nearest is faster fused with its neighbours, and a whole operator would fix dynamic sizes."""
    mode = node.args[3] if len(node.args) > 3 else node.kwargs.get("mode")
    values = [n.meta.get("example_value") for n in (node, *node.all_input_nodes)]
    is_static = all(isinstance(v, torch.Tensor) and isinstance(v.numel(), int) for v in values)
    return takes["resizing"] and mode in _BLENDING_MODES and is_static


def _graphs_of(model: torch.nn.Module) -> list[GraphModule]:
    return [module for module in model.modules() if isinstance(module, GraphModule)]


def _nodes_to_keep(model: torch.nn.Module) -> Iterator[Node]:
    for module in _graphs_of(model):
        for node in module.graph.nodes:
            is_resize = node.target is F.interpolate and _is_plain_resize(node)
            is_sample = node.target in (F.grid_sample, torch.grid_sampler)
            if (is_resize or is_sample) and _is_worth_keeping(node):
                yield node


def _keeping_operators(original: Function) -> Function:
    def compile_fx(model_: Any, example_inputs_: Any, *arguments: Any, **keywords: Any) -> Any:
        from torch._inductor import config, decomposition, lowering, virtualized

        # An AOTInductor package runs where there is no patch.
        is_plain = not (
            arguments or keywords.get("decompositions") or virtualized.V.aot_compilation
        )
        nodes = list(_nodes_to_keep(model_)) if is_plain else []
        if not nodes:
            return original(model_, example_inputs_, *arguments, **keywords)
        for node in nodes:
            if node.target is F.interpolate:
                node.target = interpolate_whole
        for graph in _graphs_of(model_):
            graph.recompile()
        kept = [getattr(torch.ops.aten, name).default for name in _KEPT]
        for operator in kept:
            lowering.make_fallback(operator, warn=False, override_decomp=True)
        rules = decomposition.select_decomp_table()
        keywords["decompositions"] = {op: rule for op, rule in rules.items() if op not in kept}
        # Without this the function would switch the cache off. As part of the cache's key, it also
        # keeps our entries apart from those of unpatched programs.
        marked = {**config.unsafe_marked_cacheable_functions, f"{__name__}.interpolate_whole": "1"}
        patches = keywords.get("config_patches") or {}
        keywords["config_patches"] = {**patches, "unsafe_marked_cacheable_functions": marked}
        return original(model_, example_inputs_, **keywords)

    return compile_fx


def patch(module: ModuleType, undo: ExitStack) -> None:
    if _KNOWN_TORCHES.match(torch.__version__):
        redirect(module, "compile_fx", _keeping_operators, undo)
