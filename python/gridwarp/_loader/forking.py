"""Lets a forked child use threads.

Our kernels run on torch's OpenMP threads. A child inherits the record of those but not the threads,
and would wait for them for ever. So they are ended before each fork, and both sides start new ones.
"""

import ctypes
import os
from functools import partial

import torch

from .compiler import SYSTEM
from .glue import TORCH_ROOT

_SOFT_PAUSE = 1  # which keeps the number of threads


def end_threads_before_forks() -> None:
    if torch.backends.openmp.is_available():
        # This finds the function in whichever OpenMP library torch uses.
        library = ctypes.CDLL(str(SYSTEM.library(TORCH_ROOT / "lib", "torch_cpu")))
        os.register_at_fork(before=partial(library.omp_pause_resource_all, _SOFT_PAUSE))
