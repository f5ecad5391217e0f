"""Counts the patches that want each target, and applies a target to its modules as they appear."""

import os
import pkgutil
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from threading import RLock
from types import ModuleType

from .imports import ImportHook

# For each target: the modules that it changes, and the function in targets/ that changes one. That
# function gets the module, and an ExitStack for what undoes its work.
_TARGETS = {
    "torch": {"torch": "aten:patch_sampling", r"torch\._inductor\.compile_fx": "inductor:patch"},
    "interpolate": {"torch": "aten:patch_resizing"},
    "cuda": {"torch": "aten:patch_cuda"},
    "scipy": {r"scipy\.ndimage": "scipy:patch"},
    "transformers": {r"transformers\.models\.\w+\.modeling_\w+": "transformers:patch"},
    "torchvision": {
        r"torchvision\.transforms\._functional_tensor": "torchvision:patch_transforms",
        r"torchvision\.transforms\.v2\.functional\._geometry": "torchvision:patch_transforms",
        r"torchvision\.transforms\.v2\.functional\._misc": "torchvision:patch_transforms",
        r"torchvision\.ops\.deform_conv": "torchvision:patch_convolution",
    },
    "skimage": {r"skimage\.transform\._warps": "skimage:patch"},
    "simpleitk": {"SimpleITK": "simpleitk:patch"},
    "nnunet": {
        r"nnunetv2\.preprocessing\.resampling\.default_resampling": "nnunet:patch_resampling",
        r"nnunetv2\.utilities\.label_handling\.label_handling": "nnunet:patch_labels",
        r"batchgenerators\.augmentations\.utils": "nnunet:patch_resizing",
        r"batchgeneratorsv2\.transforms\.spatial\.spatial": "nnunet:patch_augmentation",
    },
    "monai": {r"monai\.networks\.layers\.simplelayers": "monai:patch"},
}

_counts: Counter[str] = Counter()
_undo: dict[str, ExitStack] = {}
_lock = RLock()
# Otherwise a child could inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def in_force() -> set[str]:
    return set(_undo)


def _functions_for(target: str, module_name: str) -> Iterator[str]:
    return (f for pattern, f in _TARGETS[target].items() if re.fullmatch(pattern, module_name))


def _apply(function: str, module: ModuleType, undo: ExitStack) -> None:
    pkgutil.resolve_name(f"{__package__}.targets.{function}")(module, undo)


def _is_wanted(module_name: str) -> bool:
    return any(any(_functions_for(target, module_name)) for target in in_force())


def _patch_new_module(module: ModuleType) -> None:
    with _lock:
        for target, undo in list(_undo.items()):
            for function in _functions_for(target, module.__name__):
                _apply(function, module, undo)


_hook = ImportHook(_is_wanted, _patch_new_module)


def acquire(target: str) -> None:
    with _lock, ExitStack() as on_failure:
        _counts[target] += 1
        on_failure.callback(release, target)
        if _counts[target] == 1:
            if not _undo:
                _hook.install()
            undo = _undo[target] = ExitStack()
            modules = sys.modules.copy()
            for pattern, function in _TARGETS[target].items():
                for name in filter(re.compile(pattern).fullmatch, modules):
                    if modules[name] is not None:  # which forbids an import
                        _apply(function, modules[name], undo)
        on_failure.pop_all()


def release(target: str) -> None:
    with _lock:
        _counts[target] -= 1
        if _counts[target] == 0:
            _undo.pop(target).close()
            if not _undo:
                _hook.remove()
