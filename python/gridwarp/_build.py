"""Loads the compiled extension, and tells how it was built."""

from importlib.resources import files
from typing import Optional, TypedDict

import torch

# Checked before loading: with another torch, the loader fails on a mangled symbol or crashes.
_BUILT_FOR = files(__package__).joinpath("torch_version.txt").read_text().strip()
if str(torch.__version__) != _BUILT_FOR:
    raise ImportError(
        f"gridwarp was built for torch {_BUILT_FOR} but torch {torch.__version__} is installed, so "
        "rebuild it with `pip install --force-reinstall --no-deps --no-cache-dir .` in its source "
        "folder."
    )

from . import _C  # noqa: E402

eager_grid_sample = _C.eager_grid_sample


class BuildInfo(TypedDict):
    torch: str
    cuda: Optional[str]
    instruction_set: str


def build_info() -> BuildInfo:
    """The versions of torch and CUDA (None for a CPU-only build), and the CPU kernels in use."""
    return {
        "torch": _C.torch_version,
        "cuda": _C.cuda_version,
        "instruction_set": _C.instruction_set(),
    }


def available_instruction_sets() -> list[str]:
    """Those of "portable" and "avx2" that this processor runs."""
    return _C.available_instruction_sets()


def set_instruction_set(name: str) -> None:
    """Makes the whole process use the CPU kernels of one instruction set.

    "avx512" is accepted on a processor that has it, and selects "avx2".
    """
    _C.set_instruction_set(name)
