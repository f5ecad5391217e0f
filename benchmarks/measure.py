"""Interleaved timing, and Markdown tables of the results."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import torch
from torch import Tensor

Call = Callable[[], object]


class Timing(NamedTuple):
    seconds: float  # the median
    spread: float  # the interquartile range over the median

    def __str__(self) -> str:
        return f"{float(f'{self.seconds * 1e3:.3g}'):g} ±{self.spread * 50:.0f}%"


class Patched(NamedTuple):
    """A call under the patch. Switching that on and off is not timed."""

    call: Call

    @staticmethod
    def patch() -> AbstractContextManager[object]:
        import gridwarp  # not before builds.py has chosen which

        return gridwarp.patch()

    def __call__(self) -> object:
        with self.patch():
            return self.call()


def wall_seconds(call: Call, repeats: int) -> float:
    if isinstance(call, Patched):
        with call.patch():
            return wall_seconds(call.call, repeats)
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def warm_seconds(call: Call, repeats: int) -> float:
    """For short calls. Switching the patch empties the caches, and lets the threads fall asleep."""
    if isinstance(call, Patched):
        with call.patch():
            return warm_seconds(call.call, repeats)
    wall_seconds(call, ceil(repeats / 2))
    return wall_seconds(call, repeats)


def interleave(
    calls: Mapping[str, Call],
    rounds: int = 9,
    turn: float = 0.02,
    pause: float = 0.0,
    clock: Callable[[Call, int], float] = wall_seconds,
) -> dict[str, Timing]:
    """Times each call once per round, for about `turn` seconds.

    A `pause` lets the last caller's thread pool stop spinning; an untimed call then wakes the next.
    """
    repeats = {}
    for name, call in calls.items():
        call()
        repeats[name] = max(1, round(turn / clock(call, 1)))
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if pause:
                time.sleep(pause)
                call()
            samples[name].append(clock(call, repeats[name]))
    return summarised(samples)


def summarised(samples: Mapping[str, Sequence[float]]) -> dict[str, Timing]:
    quartiles = {name: statistics.quantiles(times, n=4) for name, times in samples.items()}
    return {name: Timing(mid, (high - low) / mid) for name, (low, mid, high) in quartiles.items()}


def interleave_slow(
    calls: Mapping[str, Call], rounds: int = 3, repeats: int = 5
) -> dict[str, Timing]:
    """For long calls that are warmed up. Each round has `repeats` of gridwarp's."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            samples[name] += [
                wall_seconds(call, 1) for _ in range(repeats if name == "gridwarp" else 1)
            ]
    return summarised(samples)


def speedup(timings: Mapping[str, Timing], over: str = "stock") -> float:
    return timings[over].seconds / timings["gridwarp"].seconds


def check(name: str, actual: Tensor, expected: Tensor, tolerance: float = 2e-3) -> None:
    """Stops the benchmark if a timed result is wrong.

    Libraries round coordinates differently, so a few points on a pixel's edge may differ outright.
    """
    actual, expected = actual.detach().float(), expected.detach().float()
    bound = tolerance * (expected.abs() + expected.square().mean().sqrt())
    wrong = (~((actual - expected).abs() <= bound)).float().mean().item()
    if actual.shape != expected.shape or wrong > 2e-3:
        raise SystemExit(f"{name}: {wrong:.2%} of the results differ")


def with_backward(
    function: Callable[..., Tensor], tensors: Sequence[Tensor], grad: Tensor
) -> Callable[[], tuple[Tensor, ...]]:
    """A call of `function` and its backward, which returns the result and the gradients."""
    leaves = [tensor.detach().requires_grad_(tensor.is_floating_point()) for tensor in tensors]

    def call() -> tuple[Tensor, ...]:
        result = function(*leaves)
        return result, *torch.autograd.grad(result, leaves, grad)

    return call


def both_ways(function: Callable[..., Tensor], *tensors: Tensor) -> dict[str, Call]:
    """The call, and the same with its backward if it has one, by what each adds to a row's name."""
    result = function(*tensors)
    ways: dict[str, Call] = {"": partial(function, *tensors)}
    if result.is_floating_point():
        ways[", with backward"] = with_backward(function, tensors, torch.randn_like(result))
    return ways


def compare(
    name: str, calls: Mapping[str, Call], tolerance: float = 2e-3, **timing: Any
) -> dict[str, Timing]:
    """Checks gridwarp's results against stock's, then times both."""
    actual, expected = (calls[key]() for key in ("gridwarp", "stock"))
    for ours, theirs in zip(as_tuple(actual), as_tuple(expected), strict=True):
        check(name, ours, theirs, tolerance)
    del actual, expected
    return interleave(calls, **timing)


def as_tuple(result: object) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


class Table:
    """Prints rows as they come. A float is a ratio, and gets a geometric mean at the end."""

    def __init__(self, title: str, *columns: str) -> None:
        self.rows: list[tuple[object, ...]] = []
        print(f"\n### {title}\n")
        self._print(columns)
        self._print(["---"] * len(columns))

    def add(self, *cells: object) -> None:
        self.rows.append(cells)
        self._print(cells)

    def add_means(self) -> None:
        means: list[object] = ["**geometric mean**"]
        for column in list(zip(*self.rows, strict=True))[1:]:
            ratios = [cell for cell in column if isinstance(cell, float)]
            means.append(statistics.geometric_mean(ratios) if ratios else "")
        self._print(means)

    @staticmethod
    def _print(cells: Iterable[object]) -> None:
        texts = (f"{cell:.2f}×" if isinstance(cell, float) else str(cell) for cell in cells)
        print("| " + " | ".join(texts) + " |", flush=True)
