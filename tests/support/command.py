"""Runs the installed `gridwarp` command, with the defaults that users have."""

import json
import os
import subprocess
import sys
from pathlib import Path

GRIDWARP = Path(sys.executable).with_name("gridwarp")
PYTHON = sys.executable


def environment(**variables):
    usual = {name: value for name, value in os.environ.items() if name != "GRIDWARP_PATCH_SMALL"}
    return usual | {name: str(value) for name, value in variables.items()}


def finished(*command, **variables):
    return subprocess.run(
        command, env=environment(**variables), capture_output=True, text=True, timeout=600
    )


def printed_by(*command, **variables):
    process = finished(*command, **variables)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def checked(folder, *command, **variables):
    """What `gridwarp check` printed, its JSON, and the rows of that by their functions."""
    printed = printed_by(GRIDWARP, "check", "--json", folder / "report.json", *command, **variables)
    report = json.loads((folder / "report.json").read_text())
    return printed, report, {row["function"]: row for row in report["functions"]}


def with_a_monai(folder, source):
    """The variables under which a program finds this source as the module that the patch takes."""
    module = folder / "monai/networks/layers/simplelayers.py"
    module.parent.mkdir(parents=True)
    for package in module.parents[:3]:
        (package / "__init__.py").touch()
    module.write_text(source)
    return {"PYTHONPATH": folder}
