"""A whole job, as it runs without gridwarp and with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.measure import Call, Patched


class Job(NamedTuple):
    name: str
    change: str  # what its user edits
    before: Call
    after: Call
    tolerance: float = 2e-3
    as_array: Callable[[Any], Any] = lambda result: result


def patched_job(name: str, call: Call) -> Job:
    return Job(name, "`patch()`", call, Patched(call))
