"""Tells of a module as soon as its import has ended."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # the module `typing` would slow the start of every process
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _Loader:
    """Stands for another loader until the module runs, and leaves no trace in the module."""

    def __init__(self, spec: ModuleSpec, tell: Callable[[ModuleType], None]) -> None:
        self._spec, self._loader, self._tell = spec, spec.loader, tell

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert self._loader is not None
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._tell(module)


class ImportHook:
    def __init__(self, wants: Callable[[str], bool], tell: Callable[[ModuleType], None]) -> None:
        self._wants, self._tell = wants, tell

    # Both make a new list, as another thread's import may be going through the present one.
    def install(self) -> None:
        sys.meta_path = [self, *sys.meta_path]

    def remove(self) -> None:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self._wants(name):
            return None
        finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self._tell)  # type: ignore[assignment]
        return spec
