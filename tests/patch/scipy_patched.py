"""A pytest plugin that patches SciPy, and prints how many calls gridwarp answered."""

from functools import wraps

import gridwarp
from gridwarp.compat import scipy as ours

answered = []


def counted(function):
    @wraps(function)
    def call(*arguments, **keywords):
        result = function(*arguments, **keywords)
        answered.append(function)
        return result

    return call


# Not earlier, as SciPy's test decorators look its functions up in a table.
def pytest_collection_finish():
    for name in ours.__all__:
        setattr(ours, name, counted(getattr(ours, name)))
    gridwarp.patch()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"gridwarp answered {len(answered)} calls")
