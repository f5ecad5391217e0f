"""Whole jobs with and without huge pages. The advice sticks to memory, so each has a process."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import torch

import gridwarp
from benchmarks.jobs.whole import KINDS
from benchmarks.measure import Call, Table, summarised, wall_seconds
from benchmarks.workloads import WORKLOADS

current: list[Call] = []


@cache
def calls() -> Iterator[tuple[str, Call]]:
    for kind in KINDS:
        torch.manual_seed(0)
        yield from ((f"{job.name}, {job.change}", job.after) for job in kind())
    sample = partial(gridwarp.grid_sample, *WORKLOADS[0].tensors())
    kept: list[torch.Tensor] = []
    yield (
        "`video_frame`, 8 results that are all kept",
        lambda: kept.extend(sample() for _ in range(8)),
    )


def start(setting: str, threads: int) -> None:
    os.environ["GRIDWARP_HUGE_PAGES"] = setting
    torch.set_num_threads(threads)


def prepare_next() -> str | None:
    for name, call in calls():
        current[:] = [call]
        call()
        return name
    return None


def take_turn() -> float:
    time.sleep(0.01)  # the other process's threads spin for a moment
    return wall_seconds(current[0], 1)


def table(rounds: int = 7) -> None:
    rows = Table("Huge pages (ms)", "job", "without", "with", "speed-up")
    spawn = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), start)
    threads = torch.get_num_threads()
    with spawn(("0", threads)) as without, spawn(("1", threads)) as advised:
        processes = {"without": without, "with": advised}
        while name := without.submit(prepare_next).result():
            advised.submit(prepare_next).result()
            samples: dict[str, list[float]] = {key: [] for key in processes}
            for _ in range(rounds):
                for key, process in processes.items():
                    samples[key].append(process.submit(take_turn).result())
            off, on = summarised(samples).values()
            rows.add(name, off, on, off.seconds / on.seconds)
