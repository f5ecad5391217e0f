"""Prints the CPU tables of docs/performance.md, and checks the results that it times."""

import argparse
import importlib
from functools import partial

import torch

import glue
import gridwarp
import limits
import resizing
import stock
import sweep
import threads
import twists
from workloads import WORKLOADS


def main() -> None:
    suites = {
        "stock": lambda: stock.main_table(WORKLOADS),
        "gradients": lambda: stock.single_gradients(WORKLOADS),
        "half": lambda: stock.half_precision(WORKLOADS),
        # Only these need the other libraries.
        "jobs": lambda: importlib.import_module("jobs").table(),
        "huge-pages": lambda: importlib.import_module("huge_pages").table(),
        "cliffs": lambda: importlib.import_module("cliffs").table(),
        "peers": lambda: importlib.import_module("peers").libraries(WORKLOADS),
        "opencv": lambda: importlib.import_module("peers").opencv(),
        "medical": lambda: importlib.import_module("medical").tables(),
        "attention": lambda: importlib.import_module("attention").alone(),
        "photos": lambda: importlib.import_module("photos").tables(),
        "warps": glue.warps,
        "interpolate": resizing.interpolate,
        "tiny": limits.tiny_call,
        "growth": limits.growth,
        "memory": lambda: limits.scratch(WORKLOADS),
        "threads": threads.table,
        "twists": twists.sweep,
        "sweep": partial(sweep.sweep, sweep.sampler_calls),
        "interpolate-sweep": partial(sweep.sweep, sweep.interpolate_calls),
        "patch-sweep": lambda: importlib.import_module("patch_sweep").tables(),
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
