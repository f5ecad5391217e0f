"""The `gridwarp` command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from . import __version__
from .targets import TARGETS

_NAMES = [name for name in TARGETS if name != "cuda"]
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in _NAMES:
            raise argparse.ArgumentTypeError(
                f"unknown target {name!r}; the targets are {', '.join(_NAMES)}"
            )
    return names


def _parse(given: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "gridwarp", description="Speeds up the resampling in Python programs, without a change."
    )
    parser.add_argument("--version", action="version", version=f"gridwarp {__version__}")
    actions = parser.add_subparsers(dest="action", required=True)
    parsers = {
        name: actions.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in {
            "run": "Run a command, and patch every Python process that it starts.",
            "check": "Run a command on the originals' results, and report what gridwarp would "
            "change and gain.",
            "selftest": "Check and time each operator on each device of this machine.",
        }.items()
    }
    for own in parsers["run"], parsers["check"]:
        listed = {"type": _names, "action": "extend", "metavar": "NAMES"}
        own.add_argument("--only", **listed, help="patch only these targets")  # type: ignore[arg-type]
        own.add_argument("--skip", **listed, help="leave these targets alone")  # type: ignore[arg-type]
        own.add_argument("--cuda", action="store_true", help="also take CUDA tensors")
        own.add_argument("command", nargs=argparse.REMAINDER, help="a program and its arguments")
        own.epilog = f"NAMES are separated by commas. The targets are {', '.join(_NAMES)}."
    parsers["check"].add_argument("--json", metavar="FILE", help="also write the report there")

    options = parser.parse_args(given)
    if options.action != "selftest":
        options.command = options.command[options.command[:1] == ["--"] :]
        if not options.command:
            parsers[options.action].error(
                f"a command is missing, as in: gridwarp {options.action} python train.py"
            )
    return options


def _environment(options: argparse.Namespace) -> dict[str, str]:
    targets = [name for name in options.only or _NAMES if name not in (options.skip or ())]
    given = os.environ.get("PYTHONPATH")
    paths = [path for path in given.split(os.pathsep) if path != _STARTUP] if given else []
    return os.environ | {
        "GRIDWARP_RUN": " ".join(targets + ["cuda"] * options.cuda),
        "PYTHONPATH": os.pathsep.join([_STARTUP, *paths]),
    }


def cannot_start(program: str, error: OSError) -> NoReturn:
    """Exits with the status that a shell would give."""
    hint = f". Did you mean: python {program}" if program.endswith(".py") else ""
    print(f"gridwarp: cannot run {program!r}: {error.strerror}{hint}", file=sys.stderr)
    sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def _run(command: list[str], environment: dict[str, str]) -> NoReturn:
    """The command takes this process over, and so has its signals and gives its exit status."""
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        cannot_start(command[0], error)


def _load(cuda: bool) -> None:
    """Here a fault is told once, and the first build of the glue is in no one's timings."""
    try:
        import gridwarp

        gridwarp.patch(cuda=cuda).close()
    except (ImportError, RuntimeError) as error:
        sys.exit(str(error))


def main(given: Sequence[str] | None = None) -> int:
    options = _parse(given)
    if options.action != "run" or options.cuda:
        _load(options.action != "selftest" and options.cuda)
    if options.action == "run":
        _run(options.command, _environment(options))
    from gridwarp._cli import check, selftest

    if options.action == "check":
        return check.main(options.command, _environment(options), options.json)
    return selftest.main()
