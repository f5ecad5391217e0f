"""Routes the resampling of torch, SciPy and transformers to gridwarp."""

from collections.abc import Set
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import torch.compiler.config
import torch.nn.functional as F

from . import _stand_ins, _transformers
from ._redirect import is_redirected, redirect, undecorated

# The options of patch() that hold in this process.
_in_force: set[str] = set()


def _retag_compiler_caches(old: str, new: str) -> None:
    """torch.compile keeps code on disk under the names of stock's functions, patched or not."""
    torch.compiler.config.cache_key_tag = torch.compiler.config.cache_key_tag.replace(old, "") + new


def _patch_torch(name: str, undo: ExitStack) -> None:
    current = getattr(F, name)
    function, stand_in_for = undecorated(current), getattr(_stand_ins, name)
    if is_redirected(function) or getattr(current, "__module__", "") == _stand_ins.__name__:
        return
    if getattr(function, "__globals__", None) is vars(F):
        redirect(function, stand_in_for, undo)
    else:
        # Someone else has taken the name, so stock's function is out of reach.
        setattr(F, name, stand_in_for(current))
        undo.callback(setattr, F, name, current)
    _retag_compiler_caches("", f"[gridwarp.{name}]")
    undo.callback(_retag_compiler_caches, f"[gridwarp.{name}]", "")


def _patch_scipy(undo: ExitStack) -> None:
    ndimage = import_module("scipy.ndimage")
    for name in import_module("gridwarp.compat.scipy").__all__:
        redirect(undecorated(getattr(ndimage, name)), _stand_ins.scipy_function, undo)


class Patch(ExitStack):
    """Undoes a patch, and repeats it in a worker process that calls it."""

    def __init__(self, options: Set[str] = frozenset()) -> None:
        super().__init__()
        self.options = options

    def __call__(self, worker_id: int = 0) -> None:
        patch(**dict.fromkeys(self.options, True))

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker gets what a forked one would inherit.
        return Patch, (self.options | _in_force,)


def patch(*, interpolate: bool = False, scipy: bool = False, transformers: bool = False) -> Patch:
    """Makes F.grid_sample and F.affine_grid call gridwarp, in the whole process.

    With `interpolate`, so does F.interpolate. With `scipy`, so do the functions of scipy.ndimage
    that gridwarp.compat.scipy has. With `transformers`, so does the deformable attention of that
    library's models, whenever they are imported or built.

    Called plainly, it stays on. In a `with` block it is undone at the end, as it is by calling
    `close()` on the result. As a DataLoader's `worker_init_fn`, the result patches each worker.

    Exported, traced and scripted programs record the original code, and so need no gridwarp.
    """
    given = {"interpolate": interpolate, "scipy": scipy, "transformers": transformers}
    options = {name for name, is_on in given.items() if is_on}
    result = Patch(options)
    # A failure, such as a missing SciPy, leaves nothing patched.
    with ExitStack() as undo:
        for name in ("grid_sample", "affine_grid", *options & {"interpolate"}):
            _patch_torch(name, undo)
        if scipy:
            _patch_scipy(undo)
        result.push(undo.pop_all())
    if transformers:
        _transformers.patch_models(result)
    result.callback(_in_force.difference_update, options - _in_force)
    _in_force.update(options)
    return result
