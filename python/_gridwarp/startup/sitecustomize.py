"""Python runs this at its start, since `gridwarp run` puts this folder first on PYTHONPATH.

Any Python 3 may do so, also one that gridwarp is not installed in.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_HERE = os.path.dirname(__file__)


class _OurPackages:
    """Lends them to another environment, without the packages that lie beside them."""

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        home = os.path.dirname(os.path.dirname(_HERE))
        return PathFinder.find_spec(name, [home]) if name in ("gridwarp", "_gridwarp") else None


def _run_the_one_that_this_hides() -> None:
    spec = PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(_HERE) + 1 :])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)


if sys.version_info >= (3, 10) and "GRIDWARP_RUN" in os.environ:
    sys.meta_path.append(_OurPackages())
    import _gridwarp.start  # noqa: F401
_run_the_one_that_this_hides()
