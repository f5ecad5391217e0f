"""Prints the CPU tables of docs/performance.md, and checks the results that it times."""

import argparse
import importlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

import glue
import gridwarp
import limits
import resizing
import stock
import sweep
from workloads import WORKLOADS


def draw_chart(rows: Sequence[tuple[str, float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    names, *series = zip(*rows, strict=True)
    for shift, ratios, label in zip((-0.2, 0.2), series, ("forward", "with backward"), strict=True):
        bars = axes.barh([i + shift for i in range(len(names))], ratios, 0.38, label=label)
        axes.bar_label(bars, fmt="%.1f×", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel(f"times faster than F.grid_sample ({torch.get_num_threads()} CPU threads)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    def main_table() -> None:
        rows = stock.main_table(WORKLOADS)
        if arguments.chart:
            draw_chart(rows, arguments.chart)

    suites = {
        "stock": main_table,
        "gradients": lambda: stock.single_gradients(WORKLOADS),
        "half": lambda: stock.half_precision(WORKLOADS),
        # Only these six need the other libraries.
        "peers": lambda: importlib.import_module("peers").libraries(WORKLOADS),
        "opencv": lambda: importlib.import_module("peers").opencv(),
        "medical": lambda: importlib.import_module("medical").tables(),
        "attention": lambda: importlib.import_module("attention").alone(),
        "detectors": lambda: importlib.import_module("attention").whole_models(),
        "photos": lambda: importlib.import_module("photos").tables(),
        "warps": glue.warps,
        "interpolate": resizing.interpolate,
        "tiny": limits.tiny_call,
        "growth": limits.growth,
        "memory": lambda: limits.scratch(WORKLOADS),
        "sweep": partial(sweep.sweep, sweep.sampler_calls),
        "interpolate-sweep": partial(sweep.sweep, sweep.interpolate_calls),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=["stock"], help=f"all, or of: {' '.join(suites)}"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--chart", type=Path, help="where to draw the table against stock")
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
