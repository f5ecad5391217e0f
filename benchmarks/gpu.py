"""The workloads on a GPU, timed with CUDA events. `--device cpu` rehearses it without one."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import gridwarp
from measure import Call, Table, check, interleave, speedup, wall_seconds, with_backward
from stock import random_grad, samplers
from workloads import WORKLOADS, Workload

VARIANTS = [("auto", 0), ("scalar", 0), ("vector", 0), ("auto", 1), ("auto", 4), ("auto", 16)]


def event_seconds(call: Call, repeats: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / repeats


@contextmanager
def deterministic() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    # Filling every new tensor with NaN is a debugging aid, not part of the algorithm.
    torch.utils.deterministic.fill_uninitialized_memory = False
    yield
    torch.use_deterministic_algorithms(False)


def forced(variant: tuple[str, int], call: Call) -> None:
    # A CPU-only build has no variants, and rehearses with the same kernels under each name.
    force = getattr(gridwarp._C, "force_cuda_variant", lambda *_: None)
    force(*variant)
    call()
    force("auto", 0)


def repeated(tensor: Tensor, times: int) -> Tensor:
    return torch.cat([tensor] * times)


def verify(workload: Workload, source: Tensor, grid: Tensor, grad: Tensor) -> None:
    """Against stock in float32, since its half precision is no oracle."""
    stock, ours = samplers(workload).values()
    expected = with_backward(stock, (source.float(), grid.float()), grad.float())()
    for actual, wanted in zip(with_backward(ours, (source, grid), grad)(), expected, strict=True):
        check(workload.name, actual, wanted, 4e-3)


def ratios(
    workload: Workload, source: Tensor, grid: Tensor, time: Callable[..., dict]
) -> list[object]:
    grad, functions = random_grad(source, grid), samplers(workload)
    verify(workload, source, grid, grad)
    without_cudnn = torch.backends.cudnn.flags(enabled=False)
    torch.compiler.reset()
    forward = time({
        **{name: partial(f, source, grid) for name, f in functions.items()},
        "native": without_cudnn(lambda: F.grid_sample(source, grid, **workload.options)),
        "compiled": partial(torch.compile(functions["stock"]), source, grid),
        "copy": grad.clone,
    })  # fmt: skip
    both = time({name: with_backward(f, (source, grid), grad) for name, f in functions.items()})
    leaves = [tensor.detach().requires_grad_() for tensor in (source, grid)]
    stock, ours = (
        partial(torch.autograd.grad, f(*leaves), leaves, grad, retain_graph=True)
        for f in functions.values()
    )
    backward = time({"stock": stock, "gridwarp": deterministic()(lambda: ours())})
    others = [speedup(forward, name) for name in ("stock", "native", "compiled", "copy")]
    return [forward["gridwarp"], *others, speedup(both), speedup(backward)]


def variant_times(
    workload: Workload, source: Tensor, grid: Tensor, time: Callable[..., dict]
) -> list[str]:
    ours = samplers(workload)["gridwarp"]
    calls = (
        partial(ours, source, grid),
        with_backward(ours, (source, grid), random_grad(source, grid)),
    )
    forward, both = (time({str(v): partial(forced, v, call) for v in VARIANTS}) for call in calls)
    return [f"{forward[key]} / {both[key]}" for key in forward]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="*", help="names of workloads")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    time = partial(
        interleave, rounds=5, turn=0.005, clock=event_seconds if on_gpu else wall_seconds
    )
    cache = torch.cuda.get_device_properties().L2_cache_size if on_gpu else 2**23
    print(torch.cuda.get_device_name() if on_gpu else "Rehearsal on the CPU", gridwarp.build_info())

    # Stock's CPU kernel reads outside a large half image, so the rehearsal has float32 twice.
    for dtype in (torch.float32, torch.float16 if on_gpu else torch.float32):
        for past_cache in (False, True):
            cases = []
            for workload in WORKLOADS:
                if arguments.only is None or workload.name in arguments.only:
                    source, grid = (t.to(arguments.device, dtype) for t in workload.tensors())
                    times = 2 * cache // source.nbytes + 1 if past_cache else 1
                    cases.append((workload, repeated(source, times), repeated(grid, times)))
            title = f"{dtype}, {'past L2' if past_cache else 'own size'}"
            table = Table(
                f"{title}: speed-up over each",
                *("workload", "gridwarp (ms)", "stock", "stock without cuDNN", "torch.compile"),
                *(
                    "copy of the result",
                    "stock, with backward",
                    "stock's backward, ours deterministic",
                ),
            )
            for case in cases:
                table.add(case[0].name, *ratios(*case, time))
            table.add_means()
            columns = (f"{layout}, {chunks or 'auto'} chunks" for layout, chunks in VARIANTS)
            table = Table(f"{title}: variants, forward / with backward (ms)", "workload", *columns)
            for case in cases:
                table.add(case[0].name, *variant_times(*case, time))


if __name__ == "__main__":
    main()
