"""Threads with small stacks. Each check runs in a process of its own, as a failure crashes."""

import ctypes
import json
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import pytest
import torch

import gridwarp
from tests.support.calls import CALLS, with_gradients
from tests.support.cases import (
    fortran_volume,
    many_small_items,
    random_case,
    random_resize,
    wide_planes,
)

pytestmark = pytest.mark.slow

libc = ctypes.CDLL(None)
libc.pthread_self.restype = ctypes.c_void_p


def jobs():
    """Calls of every operator with its backward pass, NaN data included."""
    for draw, count in (
        (random_case, 300),
        (many_small_items, 30),
        (wide_planes, 6),
        (fortran_volume, 6),
    ):
        for seed in range(count):
            case = draw(seed)
            if seed % 3 == 0 and case.input.is_floating_point():
                case.input = case.input.masked_fill(case.input > 1, torch.nan)
            yield lambda case=case: case.run(gridwarp)
    for seed in range(50):
        input, arguments = random_resize(seed)
        yield lambda x=input, a=arguments: gridwarp.resize(x, *a)
        yield lambda x=input, a=arguments: gridwarp.resize_argmax(x, *a[:3])
    for call in CALLS:
        for dtype in (torch.float32, torch.float64):
            yield lambda c=call, d=dtype: with_gradients(c.function, c.tensors(dtype=d, n=40))


def deepest_byte(job):
    """How much of this thread's stack `job` writes to, counted from the top."""
    attributes, bottom, size = (
        ctypes.create_string_buffer(128),
        ctypes.c_void_p(),
        ctypes.c_size_t(),
    )
    libc.pthread_getattr_np(ctypes.c_void_p(libc.pthread_self()), attributes)
    libc.pthread_attr_getstack(attributes, ctypes.byref(bottom), ctypes.byref(size))
    job()
    # A new thread's stack is all zeros.
    return len(ctypes.string_at(bottom, size.value).lstrip(b"\0"))


def stack_used(stack_size):
    torch.set_num_threads(1)
    prepared, depths = list(jobs()), []

    def run_all():
        for name in gridwarp.available_instruction_sets():
            gridwarp.set_instruction_set(name)
            for job in prepared:
                job()

    # The first run imports modules and binds symbols, which takes stack of its own.
    run_all()
    threading.stack_size(stack_size)
    thread = threading.Thread(target=lambda: depths.extend(map(deepest_byte, (int, run_all))))
    thread.start()
    thread.join()
    return depths[1] - depths[0]


@pytest.mark.parametrize("stack_size", [128 << 10, 4 << 20])
def test_a_call_takes_at_most_32_kb_of_stack(stack_size):
    used = int(subprocess.check_output([sys.executable, "-m", __name__, str(stack_size)]))
    assert 0 < used <= 32 << 10


def test_every_file_is_built_with_stack_clash_protection():
    commands = Path(os.environ.get("GRIDWARP_BUILD_DIR", "build/main"), "compile_commands.json")
    if not commands.exists():
        pytest.skip("needs the build of `./run test`")
    entries = json.loads(commands.read_text())
    assert {"-fstack-clash-protection" in entry["command"] for entry in entries} == {True}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(stack_used(int(sys.argv[1])))
