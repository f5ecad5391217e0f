"""Whole jobs with their peak memory, in a plain process and in one under `gridwarp run`."""

from collections.abc import Iterable

import torch

from benchmarks.jobs import data_jobs, model_jobs
from benchmarks.jobs.job import Kind
from benchmarks.jobs.process import Process, take_turns
from benchmarks.measure import Table, check
from tests.support.command import GRIDWARP

KINDS = (
    data_jobs.nnunet,
    model_jobs.registration,
    data_jobs.monai_augmentation,
    data_jobs.torchvision_augmentation,
    model_jobs.deformable_detr,
    model_jobs.mask2former,
    model_jobs.deformable_resnet,
    model_jobs.raft,
    model_jobs.triplane,
)


def table(kinds: Iterable[Kind] = KINDS, rounds: int = 3) -> None:
    rows = Table("Whole jobs (ms)", "job", "before", "after", "speed-up", "peak MB before", "after")
    plain, patched = Process(kinds), Process(kinds, GRIDWARP, "run")
    while plain.advance() and (job := patched.advance()):
        name, tolerance, has_direct = job
        ways = {"before": (plain, False), name: (patched, False)}
        ways |= {f"{name}, direct calls": (plain, True)} if has_direct else {}
        found = {way: process.results_and_peak(direct) for way, (process, direct) in ways.items()}
        times, (expected, peak_before) = take_turns(ways, rounds), found.pop("before")
        for way, (actual, peak) in found.items():
            for ours, theirs in zip(actual, expected, strict=True):
                check(way, torch.as_tensor(ours), torch.as_tensor(theirs), tolerance)
            before, after = times["before"], times[way]
            rows.add(way, before, after, before.seconds / after.seconds, peak_before, peak)
