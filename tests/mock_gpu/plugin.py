"""Skips a test once its kernels have had their share of the interpreter's time."""

import pytest

from . import controls

INSTRUCTIONS_PER_TEST = 10**8


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    controls.limit_instructions(INSTRUCTIONS_PER_TEST)
    try:
        return (yield)
    except Exception as error:
        # Hypothesis may raise a group, of an example's first run and its repeat.
        if all("too large for the mock" in str(e) for e in getattr(error, "exceptions", [error])):
            pytest.skip("too large for the mock GPU")
        raise
