"""torch.jit.trace cannot record a SymInt[] argument, so it records a scripted call instead.

The size goes in as a tensor, which keeps it dynamic when it comes from a traced shape.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor


def size_tensor(size: Sequence[int]) -> Tensor:
    return torch.cat([torch.ones(1, dtype=torch.int64) * length for length in size])


@cache
def _scripted(name: str) -> tuple[Callable[..., Tensor], int]:
    """The operator as a scripted function that takes its sizes as a tensor, and their place."""
    arguments = getattr(torch.ops.gridwarp, name).default._schema.arguments
    size = next(a.name for a in arguments if a.name in ("size", "spatial_shapes"))
    types = {a.name: "Tensor" if a.name == size else a.type.annotation_str for a in arguments}
    source = f"""
def {name}({", ".join(f"{argument}: {kind}" for argument, kind in types.items())}):
    lengths: List[int] = {size}.tolist()
    return torch.ops.gridwarp.{name}({", ".join("lengths" if a == size else a for a in types)})
"""
    graph = getattr(torch.jit.CompilationUnit(source), name).graph
    # A saved program can only refer to a function that has a qualified name.
    function = torch._C._create_function_from_graph(f"__torch__.{__name__}.{name}", graph)
    return function, list(types).index(size)


def record(name: str, *arguments: Any) -> Tensor:
    """Calls torch.ops.gridwarp.<name> with all of its arguments."""
    function, place = _scripted(name)
    return function(*arguments[:place], size_tensor(arguments[place]), *arguments[place + 1 :])
