"""A pytest plugin that patches SciPy, and prints how many calls gridwarp answered."""

from collections import Counter
from functools import wraps

import gridwarp
from gridwarp.compat import scipy as ours

calls = Counter()


def counted(function):
    @wraps(function)
    def call(*arguments, **keywords):
        calls["answered"] += 1
        try:
            return function(*arguments, **keywords)
        except NotImplementedError:
            calls.update(answered=-1, left=1)
            raise

    return call


# Not earlier, as SciPy's test decorators look its functions up in a table.
def pytest_collection_finish():
    for name in ours.__all__:
        setattr(ours, name, counted(getattr(ours, name)))
    gridwarp.patch(scipy=True)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        f"gridwarp answered {calls['answered']} calls, and left {calls['left']} to SciPy"
    )
