"""Whole jobs before and after gridwarp, with their peak memory."""

import ctypes
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from benchmarks.jobs import data_jobs, model_jobs
from benchmarks.jobs.job import Job
from benchmarks.measure import Call, Table, as_tuple, check, interleave_slow, speedup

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


def resident_megabytes(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


def results_and_peak(call: Call) -> tuple[tuple[object, ...], int]:
    """How far a call raises the resident size. Unlike torch's profiler, that sees NumPy too."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    start = resident_megabytes("VmRSS")
    return as_tuple(call()), resident_megabytes("VmHWM") - start


def checked_peaks(job: Job) -> tuple[int, int]:
    job.after()  # makes what a job keeps, such as its optimiser's state
    (expected, before), (actual, after) = map(results_and_peak, (job.before, job.after))
    for ours, theirs in zip(actual, expected, strict=True):
        check(job.name, *(torch.as_tensor(job.as_array(x)) for x in (ours, theirs)), job.tolerance)
    return before, after


def table(kinds: Iterable[Callable[[], Iterable[Job]]] = KINDS, rounds: int = 5) -> None:
    rows = Table(
        "Whole jobs (ms)", "job", "change", "before", "after", "speed-up", "peak MB before", "after"
    )
    for kind in kinds:
        torch.manual_seed(0)
        for job in kind():
            peaks = checked_peaks(job)
            times = interleave_slow({"stock": job.before, "gridwarp": job.after}, rounds, repeats=1)
            rows.add(job.name, job.change, *times.values(), speedup(times), *peaks)
