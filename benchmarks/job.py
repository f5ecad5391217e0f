"""A whole job, as it runs without gridwarp and with it."""

from typing import NamedTuple

import gridwarp
from measure import Call


class Job(NamedTuple):
    name: str
    change: str  # what its user edits
    before: Call
    after: Call
    tolerance: float = 2e-3


def patched_job(name: str, call: Call, **options: bool) -> Job:
    def patched() -> object:
        with gridwarp.patch(**options):
            return call()

    return Job(name, f"`patch({', '.join(f'{key}=True' for key in options)})`", call, patched)
