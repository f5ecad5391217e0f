"""Whole commands from start to exit, plain and under `gridwarp run`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.measure import Table, Timing, interleave_slow, speedup
from tests.support import medical_cases
from tests.support.command import GRIDWARP

PROGRAMS = sys.executable, "-m", "benchmarks.jobs.programs"
JOBS = {
    "nnU-Net's resampling, twice": "data_jobs:nnunet 0 2",
    "Registration, 8 steps": "model_jobs:registration 0 8",
    "MONAI augmentation, 30 samples": "data_jobs:monai_augmentation 0 30",
    "Deformable DETR training, 3 steps": "model_jobs:deformable_detr 1 3",
}
WORKERS = {
    "SciPy, 1000 zooms of 40³": "zoom_volume 40 1000",
    "SciPy, 100 zooms of 160³": "zoom_volume 160 100",
    "torch, 1000 warps of 3×160²": "warp_image 160 1000",
    "torch, 200 warps of 3×1024²": "warp_image 1024 200",
}


def plain_and_patched(command: Sequence[str], rounds: int = 3) -> dict[str, Timing]:
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    calls = {"stock": partial(run, command), "gridwarp": partial(run, [GRIDWARP, "run", *command])}
    return interleave_slow(calls, rounds, repeats=1)


def estimates() -> None:
    rows = Table("Commands (ms)", "command", "plain", "`run`", "speed-up", "`check`'s estimate")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        medical_cases.write_nnunet_dataset(folder / "raw", step=1, repeats=4)
        for kind in "raw", "preprocessed", "results":
            os.environ[f"nnUNet_{kind}"] = str(folder / kind)
        nnunet = "nnUNetv2_plan_and_preprocess -d 1 -c 3d_fullres -np 2 -npfp 2".split()  # noqa: SIM905
        commands = {f"`{nnunet[0]}`, 12 cases": nnunet}
        commands |= {name: [*PROGRAMS, "repeat", *job.split()] for name, job in JOBS.items()}
        for name, command in commands.items():
            check = [GRIDWARP, "check", "--json", folder / "report.json", *command]
            subprocess.run(check, check=True, stdout=sys.stderr)
            estimate = json.loads((folder / "report.json").read_text())["gain"]
            times = plain_and_patched(command)
            rows.add(name, *times.values(), speedup(times), estimate)


def workers() -> None:
    counts = 2, 8
    rows = Table("Spawned workers", "work", *(f"{count} workers" for count in counts))
    for name, work in WORKERS.items():
        commands = ([*PROGRAMS, "pool", str(count), *work.split()] for count in counts)
        rows.add(name, *map(speedup, map(plain_and_patched, commands)))
    # A shell starts them, so that the launcher's own time hardly counts.
    starts = plain_and_patched(
        ["sh", "-c", f"for i in $(seq 200); do {sys.executable} -c ''; done"]
    )
    added = (starts["gridwarp"].seconds - starts["stock"].seconds) / 200
    print(f"\nA process without a target takes {added * 1e3:.1f} ms longer.")
