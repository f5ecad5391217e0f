"""The workloads against stock: whole calls, single gradients and half precision."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp
from benchmarks.measure import Table, check, compare, interleave, speedup, with_backward
from benchmarks.workloads import Workload

SAMPLERS = {"stock": F.grid_sample, "gridwarp": gridwarp.grid_sample}


def samplers(workload: Workload) -> dict[str, Callable[..., Tensor]]:
    return {name: partial(sampler, **workload.options) for name, sampler in SAMPLERS.items()}


def random_grad(source: Tensor, grid: Tensor) -> Tensor:
    return torch.randn(*source.shape[:2], *grid.shape[1:-1]).to(source)


def main_table(workloads: Sequence[Workload]) -> None:
    table = Table(
        "Against stock (ms)",
        *("workload", "stock", "gridwarp", "forward", "stock", "gridwarp", "with backward"),
    )
    for workload in workloads:
        tensors = workload.tensors()
        grad, functions = random_grad(*tensors), samplers(workload).items()
        forward = compare(workload.name, {name: partial(f, *tensors) for name, f in functions})
        both = compare(workload.name, {n: with_backward(f, tensors, grad) for n, f in functions})
        table.add(workload.name, *forward.values(), speedup(forward), *both.values(), speedup(both))
    table.add_means()


def single_gradients(workloads: Sequence[Workload]) -> None:
    table = Table("Backward alone, with one gradient, against stock", "workload", "input", "grid")
    for workload in workloads:
        ratios = []
        for index in range(2):
            tensors = workload.tensors()
            leaf, grad = tensors[index].requires_grad_(), random_grad(*tensors).detach()
            calls = {
                name: partial(torch.autograd.grad, f(*tensors), leaf, grad, retain_graph=True)
                for name, f in samplers(workload).items()
            }
            ratios.append(speedup(compare(workload.name, calls)))
        table.add(workload.name, *ratios)
    table.add_means()


def half_precision(workloads: Sequence[Workload]) -> None:
    table = Table(
        "Half-precision data with a float32 grid: speed-up over our float32",
        *("workload", "float16", "bfloat16", "float16 with backward", "bfloat16 with backward"),
    )
    for workload in workloads:
        source, grid = workload.tensors()
        sample = samplers(workload)["gridwarp"]
        inputs = {str(t): source.to(t) for t in (torch.float32, torch.float16, torch.bfloat16)}
        for data in inputs.values():
            check(workload.name, sample(data, grid), sample(data.float(), grid), 1e-2)
        ratios = []
        for make in (
            lambda data, f=sample, grid=grid: partial(f, data, grid),
            lambda data, f=sample, grid=grid: with_backward(
                f, (data, grid), random_grad(data, grid)
            ),
        ):
            single, *halves = interleave(
                {name: make(data) for name, data in inputs.items()}
            ).values()
            ratios += [single.seconds / half.seconds for half in halves]
        table.add(workload.name, *ratios)
    table.add_means()
