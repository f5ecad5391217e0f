"""Loads the glue for the torch in use: prebuilt, from the cache, or after building it there."""

import ctypes
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import torch

from .cache import cached_glue
from .compiler import MODULE_FILE, SYSTEM, release_name

PACKAGE = Path(__file__).parents[1]
# An editable torch has its Python files elsewhere.
TORCH_ROOT = Path(torch._C.__file__).parent


def _find_glue() -> Path:
    release = release_name(torch.__version__, torch.version.git_version)
    prebuilt = PACKAGE / "prebuilt" / release / MODULE_FILE
    return prebuilt if prebuilt.exists() else cached_glue(PACKAGE, TORCH_ROOT, release)


def load_glue() -> ModuleType:
    """Makes it the module gridwarp._C."""
    if [int(part) for part in torch.__version__.split(".")[:2]] < [2, 11]:
        raise ImportError(f"gridwarp needs torch 2.11 or newer, but found {torch.__version__}.")
    # Glue in the cache knows the kernels only by name, and finds them because they are loaded.
    ctypes.CDLL(str(SYSTEM.library(PACKAGE, "gridwarp_kernels")))
    spec = spec_from_file_location("gridwarp._C", _find_glue())
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(sys.modules["gridwarp"])["_C"] = module
    return module
