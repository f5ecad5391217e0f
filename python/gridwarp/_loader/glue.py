"""Loads the glue for the torch in use: prebuilt, from the cache, or after building it there."""

import ctypes
import fcntl
import hashlib
import os
import sys
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

import torch

from .compiler import MODULE_FILE, compile_glue, find_compiler, release_name

_PACKAGE = Path(__file__).parents[1]
_TORCH_ROOT = Path(torch.__file__).parent
_RELEASE = release_name(torch.__version__, torch.version.git_version)


def _cache_folder() -> Path:
    """It is the same for all environments with this gridwarp and this build of torch."""
    # The size tells apart builds that name no commit.
    digest = hashlib.sha256(str((_TORCH_ROOT / "lib/libtorch_cpu.so").stat().st_size).encode())
    for source in (_PACKAGE / "_loader/compiler.py", *sorted(_PACKAGE.glob("csrc/**/*.*"))):
        digest.update(source.read_bytes())
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    extensions = os.environ.get("TORCH_EXTENSIONS_DIR") or Path(caches, "torch_extensions")
    return Path(extensions, "gridwarp", f"{_RELEASE}-{digest.hexdigest()[:12]}").absolute()


def _build_once(target: Path) -> None:
    compiler = find_compiler()
    if compiler is None:
        ready = sorted(p.parent.name.split("-")[1] for p in _PACKAGE.glob(f"*/*/{MODULE_FILE}"))
        raise ImportError(
            f"gridwarp must build its glue for torch {torch.__version__} once, but found no C++ "
            "compiler: install g++ 12 or newer, or name one in CXX"
            + (f", or use pip's torch {' or '.join(ready)}, which needs none." if ready else ".")
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name("lock").open("w") as lock:
        # The lock ends with its process, however that ends. On a file system without locks,
        # processes only repeat each other's work.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            print(
                f"gridwarp is building its glue for torch {torch.__version__}, once, which takes "
                "about a minute.",
                file=sys.stderr,
                flush=True,
            )
            compile_glue(compiler, _PACKAGE, _TORCH_ROOT, target)


def _find_glue() -> Path:
    prebuilt = _PACKAGE / "prebuilt" / _RELEASE / MODULE_FILE
    if prebuilt.exists():
        return prebuilt
    cached = _cache_folder() / MODULE_FILE
    try:
        if not cached.exists():
            _build_once(cached)
    except OSError as error:
        raise ImportError(
            f"gridwarp cannot build its glue in {cached.parent} ({error.strerror}): set "
            "TORCH_EXTENSIONS_DIR to a folder that you can write to."
        ) from error
    return cached


def load_glue() -> ModuleType:
    """Makes it the module gridwarp._C."""
    if [int(part) for part in torch.__version__.split(".")[:2]] < [2, 11]:
        raise ImportError(f"gridwarp needs torch 2.11 or newer, but found {torch.__version__}.")
    # Glue in the cache knows the kernels only by name, and finds them because they are loaded.
    ctypes.CDLL(str(_PACKAGE / "libgridwarp_kernels.so"))
    spec = spec_from_file_location("gridwarp._C", _find_glue())
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(sys.modules["gridwarp"])["_C"] = module
    return module
