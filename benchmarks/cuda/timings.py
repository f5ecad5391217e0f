"""The workloads on a GPU, as replays of CUDA graphs. `--device cpu` rehearses it without one."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp
from benchmarks import attention_calls
from benchmarks.cpu.resizing import INTERPOLATORS
from benchmarks.cpu.stock import random_grad, samplers
from benchmarks.cuda.clock import Clock, Contender
from benchmarks.measure import Table, check, speedup, with_backward
from benchmarks.workloads import WORKLOADS, Workload

VARIANTS = [("auto", 0), ("scalar", 0), ("vector", 0), ("auto", 1), ("auto", 4), ("auto", 16)]
Functions = Mapping[str, Callable[..., Tensor]]


class Bench(NamedTuple):
    clock: Clock
    workloads: Sequence[Workload]
    device: str
    dtype: torch.dtype

    def tensors(self, workload: Workload) -> list[Tensor]:
        return [tensor.to(self.device, self.dtype) for tensor in workload.tensors()]


@contextmanager
def deterministic() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    # Filling every new tensor with NaN is a debugging aid, not part of the algorithm.
    torch.utils.deterministic.fill_uninitialized_memory = False
    yield
    torch.use_deterministic_algorithms(False)


@contextmanager
def forced(variant: tuple[str, int]) -> Iterator[None]:
    # A CPU-only build has no variants, and rehearses with the same kernels under each name.
    force = getattr(gridwarp._C, "force_cuda_variant", lambda *_: None)
    force(*variant)
    yield
    force("auto", 0)


def contenders(
    name: str, functions: Functions, tensors: Sequence[Tensor]
) -> tuple[dict[str, Contender], dict[str, Contender]]:
    """Forward, and with backward. The check uses stock in float32, since its half is no oracle."""
    grad = torch.randn_like(functions["gridwarp"](*tensors))
    expected = with_backward(functions["stock"], [t.float() for t in tensors], grad.float())()
    actual = with_backward(functions["gridwarp"], tensors, grad)()
    for ours, theirs in zip(actual, expected, strict=True):
        check(name, ours, theirs, 4e-3)
    return (
        {key: Contender(partial(f, *tensors)) for key, f in functions.items()},
        {key: Contender(with_backward(f, tensors, grad)) for key, f in functions.items()},
    )


def against_stock(
    bench: Bench, title: str, cases: Iterator[tuple[str, Functions, Sequence[Tensor]]]
) -> None:
    table = Table(
        f"{title}, {bench.dtype}: speed-up over stock",
        *("workload", "gridwarp (ms)", "forward", "with backward"),
        *("eager, forward", "eager, with backward"),
    )
    for name, functions, tensors in cases:
        both = contenders(name, functions, tensors)
        timings = [time(c) for time in (bench.clock.replayed, bench.clock.eager) for c in both]
        table.add(name, timings[0]["gridwarp"], *map(speedup, timings))
    table.add_means()


def stock(bench: Bench) -> None:
    cases = ((w.name, samplers(w), bench.tensors(w)) for w in bench.workloads)
    against_stock(bench, "The workloads", cases)


def past_cache(bench: Bench) -> None:
    cache = torch.cuda.get_device_properties().L2_cache_size if bench.clock.on_gpu else 2**23

    def repeated(source: Tensor, grid: Tensor) -> list[Tensor]:
        return [torch.cat([t] * (2 * cache // source.nbytes + 1)) for t in (source, grid)]

    cases = ((w.name, samplers(w), repeated(*bench.tensors(w))) for w in bench.workloads)
    against_stock(bench, "Batches that pass twice the L2 cache", cases)


def warps(bench: Bench) -> None:
    image = torch.randn(8, 3, 512, 512).to(bench.device, bench.dtype)
    theta = torch.tensor([[0.9, -0.2, 0.0], [0.2, 0.9, 0.0]], device=bench.device).repeat(8, 1, 1)

    def stock_warp(image: Tensor) -> Tensor:
        grid = F.affine_grid(theta, list(image.shape), align_corners=False)
        return F.grid_sample(image, grid.to(image.dtype), align_corners=False)

    def cases() -> Iterator[tuple[str, Functions, Sequence[Tensor]]]:
        ours = partial(gridwarp.warp_affine, theta=theta, align_corners=False)
        yield "warp_affine", {"stock": stock_warp, "gridwarp": ours}, [image]
        for mode, (size, antialias) in product(
            ("bilinear", "bicubic"), ((224, False), (224, True), (1024, False))
        ):
            options = {"size": size, "mode": mode, "antialias": antialias}
            functions = {key: partial(f, **options) for key, f in INTERPOLATORS.items()}
            yield f"interpolate, {mode}, to {size}{', antialiased' * antialias}", functions, [image]

    against_stock(bench, "8×3×512×512", cases())


def attention(bench: Bench) -> None:
    functions = {
        "stock": attention_calls.on_levels(attention_calls.level_by_level),
        "gridwarp": attention_calls.fused,
    }
    cases = (
        (name, functions, [tensor.to(bench.device, bench.dtype) for tensor in tensors])
        for name, tensors in attention_calls.cases()
    )
    against_stock(bench, "Deformable attention", cases)


def rivals(bench: Bench) -> None:
    table = Table(
        f"{bench.dtype}: speed-up over each",
        *("workload", "stock without cuDNN", "torch.compile", "a copy of the result"),
        "stock with backward, ours deterministic",
    )
    for workload in bench.workloads:
        functions, tensors = samplers(workload), bench.tensors(workload)
        forward, both = contenders(workload.name, functions, tensors)
        torch.compiler.reset()
        forward["stock"].setting = partial(torch.backends.cudnn.flags, enabled=False)
        forward["compiled"] = Contender(partial(torch.compile(functions["stock"]), *tensors))
        forward["copy"] = Contender(random_grad(*tensors).clone)
        both["gridwarp"].setting = deterministic
        timings = bench.clock.replayed(forward)
        ratios = [speedup(timings, name) for name in ("stock", "compiled", "copy")]
        table.add(workload.name, *ratios, speedup(bench.clock.replayed(both)))
    table.add_means()


def variants(bench: Bench) -> None:
    columns = (f"{layout}, {chunks or 'auto'} chunks" for layout, chunks in VARIANTS)
    table = Table(f"{bench.dtype}: variants, forward / with backward (ms)", "workload", *columns)
    for workload in bench.workloads:
        forward, both = (
            bench.clock.replayed(
                {str(v): Contender(calls["gridwarp"].call, partial(forced, v)) for v in VARIANTS}
            )
            for calls in contenders(workload.name, samplers(workload), bench.tensors(workload))
        )
        table.add(workload.name, *(f"{forward[key]} / {both[key]}" for key in forward))


def main() -> None:
    tables = {
        table.__name__: table for table in (stock, warps, attention, variants, past_cache, rivals)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="*", help="names of workloads")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    print(torch.cuda.get_device_name() if on_gpu else "Rehearsal on the CPU", gridwarp.build_info())
    workloads = [w for w in WORKLOADS if arguments.only is None or w.name in arguments.only]
    for name in arguments.tables:
        # Stock's CPU kernel reads outside a large half image.
        for dtype in (torch.float32, torch.float16) if on_gpu else (torch.float32,):
            tables[name](Bench(Clock(on_gpu), workloads, arguments.device, dtype))


if __name__ == "__main__":
    main()
