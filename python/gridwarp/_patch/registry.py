"""Counts the patches that want each target, and applies a target to its modules as they appear."""

import os
import pkgutil
import re
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from threading import RLock
from types import ModuleType

import torch

from _gridwarp.imports import ImportHook
from _gridwarp.targets import TARGETS, functions_for

_counts: Counter[str] = Counter()
_undo: dict[str, ExitStack] = {}
_lock = RLock()
# Otherwise a child could inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def in_force() -> set[str]:
    return set(_undo)


def _apply(function: str, module: ModuleType, undo: ExitStack) -> None:
    pkgutil.resolve_name(f"{__package__}.targets.{function}")(module, undo)


def _is_wanted(module_name: str) -> bool:
    return any(functions_for(target, module_name) for target in in_force())


def patch_new_module(module: ModuleType) -> None:
    with _lock:
        for target, undo in list(_undo.items()):
            for function in functions_for(target, module.__name__):
                _apply(function, module, undo)


_hook = ImportHook(_is_wanted, patch_new_module)


def _is_ready(module: ModuleType | None) -> bool:
    """None forbids an import. A module that is still running is patched when it has ended."""
    spec = getattr(module, "__spec__", None)
    return module is not None and (module is torch or not getattr(spec, "_initializing", False))


def _acquire(target: str) -> None:
    with _lock, ExitStack() as on_failure:
        _counts[target] += 1
        on_failure.callback(_release, target)
        if _counts[target] == 1:
            if not _undo:
                _hook.install()
            undo = _undo[target] = ExitStack()
            modules = sys.modules.copy()
            for pattern, function in TARGETS[target].items():
                for name in filter(re.compile(pattern).fullmatch, modules):
                    if _is_ready(modules[name]):
                        _apply(function, modules[name], undo)
        on_failure.pop_all()


def _release(target: str) -> None:
    with _lock:
        _counts[target] -= 1
        if _counts[target] == 0:
            _undo.pop(target).close()
            if not _undo:
                _hook.remove()


def acquire_all(targets: Iterable[str]) -> ExitStack:
    """Closing the result releases them. Should one fail, the others are released at once."""
    with ExitStack() as undo:
        for target in sorted(set(targets)):
            _acquire(target)
            undo.callback(_release, target)
        return undo.pop_all()
