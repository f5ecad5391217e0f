"""Prints the tables of docs/performance.md and benchmarks/README.md."""

import argparse
import importlib
from functools import partial
from types import ModuleType

import torch

import gridwarp
from benchmarks.cpu import limits, resizing, stock, sweep, threads, twists, warps
from benchmarks.workloads import WORKLOADS


def later(name: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.{name}")


def main() -> None:
    suites = {
        "stock": lambda: stock.main_table(WORKLOADS),
        "gradients": lambda: stock.single_gradients(WORKLOADS),
        "half": lambda: stock.half_precision(WORKLOADS),
        # Only these need the other libraries.
        "jobs": lambda: later("jobs.whole").table(),
        "medical-jobs": lambda: later("jobs.medical_jobs").table(),
        "commands": lambda: later("jobs.commands").estimates(),
        "workers": lambda: later("jobs.commands").workers(),
        "huge-pages": lambda: later("cpu.huge_pages").table(),
        "cliffs": lambda: later("cpu.cliffs").table(),
        "peers": lambda: later("cpu.peers").libraries(WORKLOADS),
        "opencv": lambda: later("cpu.peers").opencv(),
        "medical": lambda: later("cpu.medical").tables(),
        "attention": lambda: later("cpu.attention").alone(),
        "photos": lambda: later("cpu.photos").tables(),
        "bytes": lambda: later("cpu.bytes").tables(),
        "torchvision": lambda: later("cpu.vision").tables(),
        "filters": lambda: later("cpu.filters").tables(),
        "warps": warps.warps,
        "interpolate": resizing.interpolate,
        "tiny": limits.tiny_call,
        "growth": limits.growth,
        "memory": lambda: limits.scratch(WORKLOADS),
        "threads": threads.table,
        "twists": twists.sweep,
        "sweep": partial(sweep.sweep, sweep.sampler_calls),
        "interpolate-sweep": partial(sweep.sweep, sweep.interpolate_calls),
        "patch-sweep": lambda: later("cpu.patch_sweep").tables(),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=["stock"], help=f"all, or of: {' '.join(suites)}"
    )
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    chosen = list(suites) if arguments.suites == ["all"] else arguments.suites
    if unknown := set(chosen) - set(suites):
        parser.error(f"unknown suites: {' '.join(unknown)}")

    torch.set_num_threads(arguments.threads)
    print(f"{gridwarp.build_info()}, {arguments.threads} threads")
    for name in chosen:
        suites[name]()


if __name__ == "__main__":
    main()
