"""A whole job, as it runs without gridwarp and with it."""

from typing import NamedTuple

from benchmarks.measure import Call, Patched


class Job(NamedTuple):
    name: str
    change: str  # what its user edits
    before: Call
    after: Call
    tolerance: float = 2e-3


def patched_job(name: str, call: Call) -> Job:
    return Job(name, "`patch()`", call, Patched(call))
