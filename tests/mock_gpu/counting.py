"""Runs the machine code of each launch, ours or stock's, and counts what a GPU would do."""

import ctypes
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from . import controls
from .sass.listing import Kernel, read_kernel, sections
from .sass.machine import Counts, Machine
from .sass.state import Threads

_folder = TemporaryDirectory()


def _device_memory(start: int, end: int) -> np.ndarray:
    memory = (ctypes.c_uint8 * (end - start)).from_address(controls.host_address(start))
    return np.frombuffer(memory, np.uint8)


@cache
def _as_file(fat_binary: int) -> Path:
    # Its header has 16 bytes, of which the last 8 give the size of the rest.
    size = 16 + ctypes.c_uint64.from_address(fat_binary + 8).value
    path = Path(_folder.name, f"{fat_binary}.fatbin")
    path.write_bytes(ctypes.string_at(fat_binary, size))
    return path


def _twin(binary: Path, architecture: str, name: str) -> Kernel | None:
    """The same kernel in another build, where the anonymous namespace has another name."""
    pattern = r"\.text\.(" + re.sub(r"_GLOBAL__N__\w+_cu_\w{8}", r"\\w+", name) + ")"
    found = filter(None, (re.fullmatch(pattern, key) for key in sections(binary, architecture)))
    return next((read_kernel(binary, architecture, match[1]) for match in found), None)


def counted(call: Callable[[], Any], sm_80: Path | None = None) -> tuple[Any, Counts]:
    """The call's result, and the counts of all its launches.

    The code is that for sm_90, unless the fat binary `sm_80` has the kernel.
    """
    launches, errors = [], []

    def launch(name: bytes, fat_binary: int, shape: Any, pointers: Any) -> None:
        try:
            kernel = sm_80 and _twin(sm_80, "sm_80", name.decode())
            kernel = kernel or read_kernel(_as_file(fat_binary), "sm_90", name.decode())
            sizes = [size for _, size in kernel.parameters]
            arguments = [ctypes.string_at(pointers[i], size) for i, size in enumerate(sizes)]
            threads = Threads(kernel, shape[:6], arguments)
            launches.append(Machine(kernel, threads, _device_memory).run())
        except Exception as error:  # which cannot pass through the C++ that called
            errors.append(error)

    launcher = controls.Launcher(launch)
    controls.set_launcher(launcher)
    try:
        result = call()
    finally:
        controls.set_launcher(controls.Launcher())
    if errors:
        raise errors[0]
    issued, round_trips, atomic_sectors = zip(*launches, strict=True)
    return result, Counts(sum(issued), max(round_trips), sum(atomic_sectors))
