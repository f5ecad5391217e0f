"""What the processes of `check` find. Each entry is a file that is rewritten after every call.

A pool kills its workers, so nothing can wait for a process's end.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

# An entry is padded to this length, so that one write replaces it whole.
_BYTES = 2048


@dataclass
class Entry:
    """The calls of one function on one kind of input, in one thread. Times are in seconds."""

    function: str
    thread: str
    start: float
    end: float = 0
    file: str = field(default_factory=lambda: f"{os.urandom(8).hex()}.json")
    calls: int = 0
    seconds: float = 0  # in the original
    overhead: float = 0  # in the check's own work
    # The calls that `run` would leave, as it would not have loaded torch yet.
    early_calls: int = 0
    early_seconds: float = 0
    loading: float = 0  # what `run` would spend on imports
    # The calls on which gridwarp was tried: both times of each that it took, or why it did not.
    taken: list[tuple[float, float]] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    difference: tuple[float, float] = (0, 0)

    def save(self, folder: str) -> None:
        with suppress(OSError):  # a process may outlive the command, and so the folder
            file = os.open(os.path.join(folder, self.file), os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(file, json.dumps(vars(self)).encode().ljust(_BYTES))
            finally:
                os.close(file)


def read(folder: str) -> list[Entry]:
    texts = (path.read_text() for path in Path(folder).glob("*.json"))
    return [Entry(**json.loads(text)) for text in texts if text]
