"""Routes the deformable attention of the models in transformers to gridwarp."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any, Optional

from ._ops.attention import deformable_attention
from ._ops.tracing import is_recording
from ._redirect import redirect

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
        is_linear = given.get("method", "default") == "default"
        if not is_linear or value.device.type not in ("cpu", "cuda") or is_recording():
            return theirs(*arguments, **keywords)
        shapes = given.get("value_spatial_shapes_list", given["value_spatial_shapes"])
        weights, points = given["attention_weights"], given.get("num_points_list")
        return deformable_attention(value, shapes, locations, weights, points)

    return attend


class _ModelImports:
    """An import hook, for the models that are imported under the patch."""

    def __init__(self, undo: ExitStack) -> None:
        self.undo = undo

    def patch(self, module: ModuleType) -> None:
        for function in _attention_functions(module):
            redirect(function, _stand_in, self.undo)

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
