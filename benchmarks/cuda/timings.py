"""The workloads on a GPU, as replays of CUDA graphs."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp
from benchmarks import attention_calls
from benchmarks.cpu.resizing import INTERPOLATORS
from benchmarks.cpu.stock import SAMPLERS, random_grad, samplers
from benchmarks.cuda.clock import IS_TINY, Contender, eager, replayed
from benchmarks.measure import Table, check, speedup, with_backward
from benchmarks.workloads import WORKLOADS, Workload

VARIANTS = [("auto", 0), ("scalar", 0), ("vector", 0), ("auto", 1), ("auto", 4), ("auto", 16)]
RESIZES = [
    ("features", "nearest", 2, False),
    ("features", "bilinear", 2, False),
    ("features", "bilinear", 0.5, False),
    ("features", "area", 0.25, False),
    ("photos", "bilinear", 2, False),
    ("photos", "bilinear", 0.4375, True),
    ("photos", "bicubic", 2, False),
    ("photos", "bicubic", 0.4375, True),
]
Functions = Mapping[str, Callable[..., Tensor]]


class Bench(NamedTuple):
    workloads: Sequence[Workload]
    dtype: torch.dtype

    def on_gpu(self, *tensors: Tensor) -> list[Tensor]:
        if IS_TINY:
            tensors = tuple(tensor[(slice(8),) * tensor.dim()][:2] for tensor in tensors)
        return [tensor.to("cuda", self.dtype) for tensor in tensors]

    def tensors(self, workload: Workload) -> list[Tensor]:
        return self.on_gpu(*workload.tensors())


@contextmanager
def deterministic() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    # Filling every new tensor with NaN is a debugging aid, not part of the algorithm.
    torch.utils.deterministic.fill_uninitialized_memory = False
    yield
    torch.use_deterministic_algorithms(False)


@contextmanager
def forced(variant: tuple[str, int]) -> Iterator[None]:
    gridwarp._C.force_cuda_variant(*variant)
    yield
    gridwarp._C.force_cuda_variant("auto", 0)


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
        timings = [time(c) for time in (replayed, eager) for c in both]
        table.add(name, timings[0]["gridwarp"], *map(speedup, timings))
    table.add_means()


def stock(bench: Bench) -> None:
    cases = ((w.name, samplers(w), bench.tensors(w)) for w in bench.workloads)
    against_stock(bench, "The workloads", cases)


def past_cache(bench: Bench) -> None:
    cache = torch.cuda.get_device_properties().L2_cache_size

    def repeated(source: Tensor, grid: Tensor) -> list[Tensor]:
        return [torch.cat([t] * (2 * cache // source.nbytes + 1)) for t in (source, grid)]

    cases = ((w.name, samplers(w), repeated(*bench.tensors(w))) for w in bench.workloads)
    against_stock(bench, "Batches that pass twice the L2 cache", cases)


def resizes(bench: Bench) -> None:
    torch.manual_seed(0)
    photos, features = bench.on_gpu(torch.randn(8, 3, 512, 512), torch.randn(4, 64, 128, 128))
    turn = torch.tensor([[[0.9, -0.2, 0.0], [0.2, 0.9, 0.0]]], device="cuda")

    def grid_for(image: Tensor, size: Sequence[int]) -> Tensor:
        shape = [len(image), 1, *size]
        return F.affine_grid(turn.expand(len(image), 2, 3), shape, False).to(image.dtype)

    def stock_warp(image: Tensor) -> Tensor:
        return F.grid_sample(image, grid_for(image, image.shape[2:]), align_corners=False)

    def cases() -> Iterator[tuple[str, Functions, Sequence[Tensor]]]:
        ours = partial(gridwarp.warp_affine, theta=turn, align_corners=False)
        yield "photos, warp_affine", {"stock": stock_warp, "gridwarp": ours}, [photos]
        grid = grid_for(features, [n * 3 // 2 for n in features.shape[2:]])
        functions = {key: partial(f, align_corners=False) for key, f in SAMPLERS.items()}
        yield "features, grid_sample ×1.5", functions, [features, grid]
        images = {"photos": photos, "features": features}
        for name, mode, factor, antialias in RESIZES:
            options = {"scale_factor": factor, "mode": mode, "antialias": antialias}
            functions = {key: partial(f, **options) for key, f in INTERPOLATORS.items()}
            yield f"{name}, {'antialiased ' * antialias}{mode} ×{factor}", functions, [images[name]]

    against_stock(bench, "Photos of 8×3×512² and features of 4×64×128²", cases())


def attention(bench: Bench) -> None:
    functions = {
        "stock": attention_calls.on_levels(attention_calls.level_by_level),
        "gridwarp": attention_calls.fused,
    }

    def on_gpu(value: Tensor, *others: Tensor) -> list[Tensor]:
        if IS_TINY:  # the values must keep their pixels
            value, others = value[:1, :, :1, :8], tuple(t[:1, :8, :1] for t in others)
        return [tensor.to("cuda", bench.dtype) for tensor in (value, *others)]

    cases = ((name, functions, on_gpu(*tensors)) for name, tensors in attention_calls.cases())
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
        timings = replayed(forward)
        ratios = [speedup(timings, name) for name in ("stock", "compiled", "copy")]
        table.add(workload.name, *ratios, speedup(replayed(both)))
    table.add_means()


def variants(bench: Bench) -> None:
    columns = (f"{layout}, {chunks or 'auto'} chunks" for layout, chunks in VARIANTS)
    table = Table(f"{bench.dtype}: variants, forward / with backward (ms)", "workload", *columns)
    for workload in bench.workloads:
        forward, both = (
            replayed(
                {str(v): Contender(calls["gridwarp"].call, partial(forced, v)) for v in VARIANTS}
            )
            for calls in contenders(workload.name, samplers(workload), bench.tensors(workload))
        )
        table.add(workload.name, *(f"{forward[key]} / {both[key]}" for key in forward))


def main() -> None:
    tables = {
        table.__name__: table for table in (stock, resizes, attention, variants, past_cache, rivals)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float16"])
    parser.add_argument("--only", nargs="*", help="names of workloads")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name(), gridwarp.build_info())
    workloads = [w for w in WORKLOADS if arguments.only is None or w.name in arguments.only]
    for name in arguments.tables:
        for dtype in arguments.dtypes:
            tables[name](Bench(workloads, getattr(torch, dtype)))


if __name__ == "__main__":
    main()
