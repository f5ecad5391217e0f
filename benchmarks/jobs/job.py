"""A whole job, as a program that knows nothing of gridwarp runs it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from benchmarks.measure import Call


class Job(NamedTuple):
    name: str
    call: Call
    direct: Call | None = None  # the same, rewritten with gridwarp's own functions
    tolerance: float = 2e-3
    as_array: Callable[[Any], Any] = lambda result: result


Kind = Callable[[], Iterable[Job]]
