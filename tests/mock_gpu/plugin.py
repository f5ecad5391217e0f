"""Leaves out what the interpreter is too slow for."""

import re
import zlib

import pytest

from . import controls

INSTRUCTIONS_PER_TEST = 10**8


def pytest_collection_modifyitems(items):
    """It keeps a tenth of the cases with a forced variant. tests/native has every variant."""
    forced = re.compile("cuda-(scalar|vector|wide)")
    items[:] = [
        i for i in items if not forced.search(i.name) or zlib.crc32(i.name.encode()) % 10 == 0
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    controls.limit_instructions(INSTRUCTIONS_PER_TEST)
    try:
        return (yield)
    except Exception as error:
        # Hypothesis may raise a group, and assert_close raises an error of its own from ours.
        errors = getattr(error, "exceptions", [error])
        if all("too large for the mock" in f"{e} {e.__cause__}" for e in errors):
            pytest.skip("too large for the mock GPU")
        raise
