"""Tells which tool is recording a call, and helps torch.jit.trace to record ours."""

import traceback
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


def _asked_for_real(question: Callable[[], Result]) -> Callable[[], Result]:
    """Makes Dynamo call a function, where it would assume the answer.

    torch.compiler.assume_constant_result sets the same mark, but takes seconds to import.
    """
    vars(question)["_dynamo_marked_constant"] = True
    return question


@_asked_for_real
def is_recording() -> bool:
    """Whether the call goes into a program that may run elsewhere. Not so under torch.compile."""
    return torch.compiler.is_exporting() or torch._C._is_tracing()


# Were Dynamo to assume False, the exporter's second attempt would hide a refusal.
@_asked_for_real
def _in_onnx_export() -> bool:
    return torch.onnx.is_in_onnx_export()


def is_exporting_to_onnx() -> bool:
    # The last test is by far the slowest.
    return (torch.compiler.is_compiling() or torch._C._is_tracing()) and _in_onnx_export()


@_asked_for_real
def onnx_opset() -> int:
    """That of the export under way. The newer exporter keeps it only in its own arguments."""
    asked = [
        frame.f_locals.get("opset_version")
        for frame, _ in traceback.walk_stack(None)
        if frame.f_globals.get("__name__", "").startswith("torch.onnx")
    ]
    return next(filter(None, reversed(asked)), 20)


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
    """Calls torch.ops.gridwarp.<name> with all of its arguments.

    The tracer cannot record a SymInt[] argument, so it records a scripted call instead. The size
    goes in as a tensor, which keeps it dynamic when it comes from a traced shape.
    """
    function, place = _scripted(name)
    return function(*arguments[:place], size_tensor(arguments[place]), *arguments[place + 1 :])
