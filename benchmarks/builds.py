"""The workloads on this build and on another, in one interleaved run.

    python benchmarks/builds.py OTHER_CHECKOUT/python

One process cannot load two builds, so each gets a process of its own, and they are timed in turn.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import torch

from measure import Call, Table, wall_seconds, with_backward
from workloads import WORKLOADS

TURN_SECONDS = 0.04
BY_NAME = {workload.name: workload for workload in WORKLOADS}
# The calls of the workload that this process has been told to prepare.
calls: list[Call] = []


def load(folder: str | None, threads: int) -> str:
    if folder is not None:
        sys.path.insert(0, folder)
    import gridwarp

    torch.set_num_threads(threads)
    return gridwarp.__path__[0]


def prepare(name: str) -> None:
    import gridwarp

    workload = BY_NAME[name]
    tensors, sample = workload.tensors(), partial(gridwarp.grid_sample, **workload.options)
    grad = torch.randn_like(sample(*tensors))
    calls[:] = [partial(sample, *tensors), with_backward(sample, tensors, grad)]


def take_turn(index: int) -> float:
    # The other process's threads spin for a moment after their last call.
    time.sleep(0.01)
    first = wall_seconds(calls[index], 1)
    return statistics.median(
        wall_seconds(calls[index], 1) for _ in range(max(round(TURN_SECONDS / first), 1))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the folder that holds the other build's package")
    parser.add_argument("names", nargs="*", default=list(BY_NAME))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--restarts", type=int, default=4, help="as memory layout shifts timings")
    parser.add_argument("--rounds", type=int, default=8)
    arguments = parser.parse_args()

    ratios: dict[tuple[str, int], list[float]] = defaultdict(list)
    start = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    for _ in range(arguments.restarts):
        with start() as other, start() as ours:
            folders = {
                build.submit(load, folder, arguments.threads).result()
                for build, folder in ((other, arguments.other), (ours, None))
            }
            if len(folders) == 1:
                parser.error(f"{arguments.other} holds no other build of gridwarp")
            for name in arguments.names:
                for build in (other, ours):
                    build.submit(prepare, name).result()
                for index, turn in product(range(2), range(arguments.rounds)):
                    order = (other, ours) if turn % 2 else (ours, other)
                    seconds = {build: build.submit(take_turn, index).result() for build in order}
                    ratios[name, index].append(seconds[other] / seconds[ours])

    table = Table("Speed-up over the other build", "workload", "forward", "with backward")
    for name in arguments.names:
        table.add(name, *(statistics.median(ratios[name, index]) for index in range(2)))
    table.add_means()


if __name__ == "__main__":
    main()
