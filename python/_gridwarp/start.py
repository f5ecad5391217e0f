"""Patches a process of `gridwarp run` or `check` once it has a use for that.

That is when it has imported torch, or when waiting.py finds that it should. Every process pays for
the imports of this file, so they are few.
"""

import os
import sys
import time
from types import ModuleType

from .imports import ImportHook
from .targets import functions_for

_TARGETS = os.environ["GRIDWARP_RUN"].split()
_CHECK_FOLDER = os.environ.get("GRIDWARP_CHECK")


class _Start:
    def __init__(self) -> None:
        self.hook = ImportHook(self.wants, self.imported)
        self.began = 0.0
        self.brought_torch = self.is_patched = False

    def wants(self, name: str) -> bool:
        return name in ("torch", "gridwarp") or any(functions_for(t, name) for t in _TARGETS)

    def imported(self, module: ModuleType) -> None:
        if module.__name__ == "torch":
            self.load()
        elif module.__name__ == "gridwarp":
            self.patch()
        elif self.is_patched:
            # Its import began before the patch, and may be what brought torch.
            sys.modules["gridwarp._patch.registry"].patch_new_module(module)
        elif "torch" not in sys.modules:
            from . import waiting

            waiting.watch(module, self.load, at_once=_CHECK_FOLDER is not None)

    def load(self) -> None:
        if "gridwarp" not in sys.modules:
            self.began, self.brought_torch = time.monotonic(), "torch" not in sys.modules
        try:
            import gridwarp  # noqa: F401 (the hook then calls `patch`)
        except Exception as error:
            self.give_up(error)

    def patch(self) -> None:
        began = self.began or time.monotonic()
        self.stop_watching()
        try:
            from gridwarp._patch import registry

            if _CHECK_FOLDER is None:
                registry.acquire_all(_TARGETS)
            else:
                from gridwarp._cli import watch

                watch.begin(_TARGETS, _CHECK_FOLDER, began, self.brought_torch)
            self.is_patched = True
        except Exception as error:
            self.give_up(error)

    def stop_watching(self) -> None:
        self.hook.remove()
        if waiting := sys.modules.get("_gridwarp.waiting"):
            waiting.undo.close()

    def give_up(self, error: Exception) -> None:
        """The program ran without gridwarp before, and so must not fail for want of it."""
        self.stop_watching()
        print(f"gridwarp: process {os.getpid()} runs unpatched: {error}", file=sys.stderr)


_Start().hook.install()
if _CHECK_FOLDER is not None and os.access(_CHECK_FOLDER, os.W_OK):
    open(os.path.join(_CHECK_FOLDER, "reached"), "w").close()
