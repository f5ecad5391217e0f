"""Whole jobs with and without huge pages. The advice sticks to memory, so each has a process."""

from collections.abc import Iterator

import torch

import gridwarp
from benchmarks.jobs.job import Job
from benchmarks.jobs.process import Process, take_turns
from benchmarks.jobs.whole import KINDS
from benchmarks.measure import Table
from benchmarks.workloads import WORKLOADS
from tests.support.command import GRIDWARP


def kept_results() -> Iterator[Job]:
    tensors, kept = WORKLOADS[0].tensors(), []

    def sample() -> torch.Tensor:
        kept.extend(gridwarp.grid_sample(*tensors) for _ in range(8))
        return kept[-1]

    yield Job("`video_frame`, 8 results that are all kept", sample)


def table(rounds: int = 7) -> None:
    rows = Table("Huge pages (ms)", "job", "without", "with", "speed-up")
    without, advised = (
        Process((*KINDS, kept_results), GRIDWARP, "run", GRIDWARP_HUGE_PAGES=setting)
        for setting in "01"
    )
    while without.advance() and (job := advised.advance()):
        ways = {"without": (without, False), "with": (advised, False)}
        take_turns(ways, 2)  # to warm up
        off, on = take_turns(ways, rounds).values()
        rows.add(job[0], off, on, off.seconds / on.seconds)
