"""`gridwarp check`: starts the command, and reports on it when it has ended."""

import json
import os
import signal
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from _gridwarp.command import cannot_start

from . import ledger, report

_PASSED_ON = signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2


def _exit_status(command: list[str], environment: dict[str, str]) -> int:
    process: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        early.append(number) if process is None else process.send_signal(number)

    for number in _PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:  # which the command must inherit
            signal.signal(number, pass_on)
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        cannot_start(command[0], error)
    # The terminal sends Ctrl-C to the command too, and a run that is cut short gets its report.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for missed in early:
        process.send_signal(missed)
    status = process.wait()
    return status if status >= 0 else 128 - status


def main(command: list[str], environment: dict[str, str], json_path: str | None) -> int:
    try:  # now, and not after a long run
        open(json_path or os.devnull, "a").close()
    except OSError as error:
        sys.exit(f"gridwarp: cannot write {json_path!r}: {error.strerror}")
    with TemporaryDirectory(prefix="gridwarp-check-", ignore_cleanup_errors=True) as folder:
        start = time.monotonic()
        status = _exit_status(command, environment | {"GRIDWARP_CHECK": folder})
        seconds = time.monotonic() - start
        found = report.summarise(ledger.read(folder), seconds)
        has_reached_python = os.path.exists(os.path.join(folder, "reached"))

    print(f"\n{report.as_text(found)}")
    if not has_reached_python:
        print("It reached no Python: one that has -I, -E, -S or another PYTHONPATH is not patched.")
    if status:
        print(f"The command ended with status {status}.")
    if json_path:
        with open(json_path, "w") as file:
            json.dump({"command": command, "exit_status": status, **found}, file, indent=2)
    return status
