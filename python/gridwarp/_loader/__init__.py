"""The compiled extension, and how it was built."""

from itertools import count, takewhile
from typing import TYPE_CHECKING, Optional, TypedDict

import torch

from .forking import end_threads_before_forks
from .glue import load_glue

if TYPE_CHECKING:
    from .. import _C
else:
    _C = load_glue()

end_threads_before_forks()
eager_grid_sample = _C.eager_grid_sample
call_watched = _C.call_watched


class BuildInfo(TypedDict):
    torch: str
    cuda: Optional[str]
    instruction_set: str


def build_info() -> BuildInfo:
    """The versions of torch and CUDA (None for a CPU-only build), and the CPU kernels in use."""
    return {
        "torch": str(torch.__version__),
        "cuda": _C.cuda_version(),
        "instruction_set": _C.instruction_set(),
    }


def available_instruction_sets() -> list[str]:
    """Those of "portable" and "avx2" that this processor runs."""
    return [str(name) for name in takewhile(bool, map(_C.available_instruction_set, count()))]


def set_instruction_set(name: str) -> None:
    """Makes the whole process use the CPU kernels of one instruction set.

    Args:
        name: one of available_instruction_sets().
    """
    _C.set_instruction_set(name)
