"""Threads and processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import gridwarp
from tests.support.cases import random_case


def warp(seed):
    generator = torch.Generator().manual_seed(seed)
    image, flow = (torch.randn(1, c, 128, 128, generator=generator) for c in (3, 2))
    return gridwarp.warp_flow(image, flow)


class Warps(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return warp(index)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_data_loader_workers_after_the_parent_used_its_pool(method):
    torch.set_num_threads(2)
    expected = [warp(index) for index in range(4)]
    loader = torch.utils.data.DataLoader(
        Warps(), None, num_workers=2, multiprocessing_context=method, timeout=120
    )
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)


def test_concurrent_calls():
    cases = [random_case(seed, budget=400_000) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda case: case.run(gridwarp), cases * 3))
    for case, result in zip(cases, results[-len(cases) :], strict=True):
        case.check(result)


def working_threads(threads):
    """How many threads of this process spend time in the kernels."""

    def ticks():
        stats = {
            task: Path(f"/proc/self/task/{task}/stat").read_text()
            for task in os.listdir("/proc/self/task")
        }
        return {task: int(stat.rsplit(")", 1)[1].split()[11]) for task, stat in stats.items()}

    torch.set_num_threads(threads)
    image, theta = torch.empty(1, 1, 8, 8), torch.eye(2, 3)[None]
    before = ticks()
    gridwarp.warp_affine(image.zero_().byte(), theta, [12000, 12000], "bicubic")
    return sum(count - before.get(task, 0) > 2 for task, count in ticks().items())


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.slow
def test_a_batch_of_one_uses_as_many_threads_as_torch_is_set_to(threads):
    output = subprocess.check_output(
        [sys.executable, "-m", __name__, str(threads)],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    assert int(output) == threads


def test_threads_that_share_a_core_soon_leave_the_work_to_the_caller():
    """Otherwise the caller would have to give way to the other thread in each call."""
    program = """
import os, resource, numpy, torch
from tests.ops.test_concurrency import warp
torch.set_num_threads(2)
expected = warp(0).numpy()
for task in os.listdir("/proc/self/task"):
    os.sched_setaffinity(int(task), [min(os.sched_getaffinity(0))])
def switches():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
before = switches()
assert all(numpy.array_equal(warp(0).numpy(), expected) for _ in range(1000))
print(switches() - before)
"""
    environment = os.environ | {"OMP_WAIT_POLICY": "active"}
    assert int(subprocess.check_output([sys.executable, "-c", program], env=environment)) < 700


def test_timed_workers_give_the_same_result_and_share_the_work():
    torch.set_num_threads(4)
    expected = warp(0)
    gridwarp._C.time_workers(True)
    actual = warp(0)
    in_workers, busiest = gridwarp._C.time_workers(False)
    assert torch.equal(actual, expected)
    assert 0 < busiest < in_workers


if __name__ == "__main__":
    print(working_threads(int(sys.argv[1])))
