"""A process that holds one job at a time, so that two of them can take turns."""

import ctypes
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import torch

from benchmarks.jobs.job import Job, Kind
from benchmarks.measure import Timing, as_tuple, summarised, wall_seconds


def resident_megabytes(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


class Jobs:
    """What the process does. `is_direct` chooses the job's version that calls gridwarp by name."""

    def begin(self, kinds: Iterable[Kind], threads: int) -> None:
        def jobs() -> Iterator[Job]:
            for kind in kinds:
                torch.manual_seed(0)
                yield from kind()

        torch.set_num_threads(threads)
        self.jobs = jobs()

    def advance(self) -> tuple[str, float, bool] | None:
        self.job = job = next(self.jobs, None)
        return job and (job.name, job.tolerance, job.direct is not None)

    def results_and_peak(self, is_direct: bool) -> tuple[list[Any], int]:
        """How far a call raises the resident size. Unlike torch's profiler, that sees NumPy too."""
        call = self.job.direct if is_direct else self.job.call
        call()  # makes what a job keeps, such as its optimiser's state
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        start = resident_megabytes("VmRSS")
        results, peak = as_tuple(call()), resident_megabytes("VmHWM") - start
        return [torch.as_tensor(self.job.as_array(r)).numpy(force=True) for r in results], peak

    def seconds(self, is_direct: bool) -> float:
        time.sleep(0.01)  # the other process's threads spin for a moment
        return wall_seconds(self.job.direct if is_direct else self.job.call, 1)


class Process:
    """It has the methods of Jobs. `prefix` goes before its command."""

    def __init__(self, kinds: Iterable[Kind], *prefix: str | Path, **variables: str) -> None:
        self.connection, theirs = Pipe()
        command = [*prefix, sys.executable, "-m", __name__, str(theirs.fileno())]
        with theirs:
            subprocess.Popen(command, env=os.environ | variables, pass_fds=[theirs.fileno()])
        self.begin(kinds, torch.get_num_threads())

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def ask(*arguments: Any) -> Any:
            self.connection.send((method, arguments))
            return self.connection.recv()

        return ask


def take_turns(ways: Mapping[str, tuple[Process, bool]], rounds: int) -> dict[str, Timing]:
    turns = [[process.seconds(direct) for process, direct in ways.values()] for _ in range(rounds)]
    return summarised(dict(zip(ways, zip(*turns, strict=True), strict=True)))


if __name__ == "__main__":
    connection, own = Connection(int(sys.argv[1])), Jobs()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            break
        connection.send(getattr(own, method)(*arguments))
