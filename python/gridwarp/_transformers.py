"""Routes the deformable attention of the models in transformers to gridwarp."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any, Optional

from ._attention import deformable_attention

_MODEL_MODULE = re.compile(r"transformers\.models\.\w+\.modeling_\w+")


def _attention_functions(module: ModuleType) -> Iterator[FunctionType]:
    """Each model has its own copy of one of these three."""
    names = vars(module)
    found = [
        getattr(names.get("MultiScaleDeformableAttention"), "forward", None),
        names.get("multi_scale_deformable_attention"),
        names.get("multi_scale_deformable_attention_v2"),
    ]
    return (function for function in found if isinstance(function, FunctionType))


def _stand_in(theirs: FunctionType) -> Callable[..., Any]:
    parameters = theirs.__code__.co_varnames[: theirs.__code__.co_argcount]

    def attend(*arguments: Any, **keywords: Any) -> Any:
        given = {**dict(zip(parameters, arguments, strict=False)), **keywords}
        value, locations = given["value"], given["sampling_locations"]
        if given.get("method", "default") != "default" or value.device.type not in ("cpu", "cuda"):
            return theirs(*arguments, **keywords)
        shapes = given.get("value_spatial_shapes_list", given["value_spatial_shapes"])
        weights, points = given["attention_weights"], given.get("num_points_list")
        return deformable_attention(value, shapes, locations, weights, points)

    return attend


def _forward(*arguments: Any, _gridwarp_stand_in: Callable[..., Any], **keywords: Any) -> Any:
    return _gridwarp_stand_in(*arguments, **keywords)


def _redirect(function: FunctionType, undo: ExitStack) -> None:
    """Changes the function itself, not its name, as some layers keep it from their construction."""
    code, defaults = function.__code__, function.__kwdefaults__
    if code is _forward.__code__:
        return
    theirs = FunctionType(code, function.__globals__, argdefs=function.__defaults__)
    theirs.__kwdefaults__ = defaults
    for name, value in (
        ("__kwdefaults__", {"_gridwarp_stand_in": _stand_in(theirs)}),
        ("__code__", _forward.__code__),
    ):
        undo.callback(setattr, function, name, getattr(function, name))
        setattr(function, name, value)


class _ModelImports:
    """An import hook, for the models that are imported under the patch."""

    def __init__(self, undo: ExitStack) -> None:
        self.undo = undo

    def patch(self, module: ModuleType) -> None:
        for function in _attention_functions(module):
            _redirect(function, self.undo)

    def find_spec(
        self, name: str, path: Optional[Sequence[str]], target: Optional[ModuleType] = None
    ) -> Optional[ModuleSpec]:
        spec = PathFinder.find_spec(name, path) if _MODEL_MODULE.fullmatch(name) else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                self.patch(module)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def patch_models(undo: ExitStack) -> None:
    if any(isinstance(finder, _ModelImports) for finder in sys.meta_path):
        return
    imports = _ModelImports(undo)
    sys.meta_path.insert(0, imports)
    undo.callback(sys.meta_path.remove, imports)
    for name, module in list(sys.modules.items()):
        if _MODEL_MODULE.fullmatch(name):
            imports.patch(module)
