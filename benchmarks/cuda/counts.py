"""Instructions and memory round trips of the CUDA kernels beside stock's, without a GPU.

These are counts, not timings. Both libraries' sm_90 machine code is run on the CPU, and its results
are checked. It needs the CUDA build that `./run counts` makes.
"""

import argparse
import struct
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor

import gridwarp
from benchmarks.measure import Table, check
from tests.support.cases import STOCK_PADDINGS, Case
from tests.support.counting import FILTERS, Cost, counted, launch, make_case
from tests.support.cuda_build import BUILD, ptx_driver
from tests.support.driver import extent
from tests.support.sass.listing import extract_cubin, kernel_names, read_kernel
from tests.support.sass.state import Memory

DTYPES = {"float32": torch.float32, "float16": torch.float16}
WARPS = ("warp_flow", "warp_affine")
# Among scattered points, nearly every warp has one at an edge.
OTHER_INPUTS = {
    "scattered, zeros": {"spread": 1.05},
    "scattered, reflection": {"spread": 1.05, "padding": "reflection"},
    "64 channels, channels-last": {"channels": 64, "channels_last": True},
}


def verify(name: str, case: Case, results: list[Tensor], tolerance: float) -> None:
    exact = replace(case, input=case.input.float(), grad=case.grad.float()).run(gridwarp)
    for actual, expected in zip(results, exact, strict=True):
        check(name, actual, expected, tolerance)


def our_costs(case: Case) -> list[Cost]:
    results, costs = counted(case)
    verify("gridwarp", case, results, 2e-3)
    return costs


@cache
def stock_cubin() -> Path:
    cubin = BUILD / f"stock-{torch.__version__}.cubin"
    if not cubin.exists():
        extract_cubin(
            Path(torch.__path__[0], "lib", "libtorch_cuda.so"), b"grid_sampler_2d_k", cubin
        )
    return cubin


def tensor_info(tensor: Tensor, memory: Memory) -> bytes:
    """ATen's TensorInfo with 32-bit indices, which has room for 25 axes."""
    padding = [0] * (25 - tensor.dim())
    address = memory.add(extent(tensor).numpy())
    return struct.pack(
        "q51i4x", address, *tensor.shape, *padding, *tensor.stride(), *padding, tensor.dim()
    )


def stock_costs(case: Case) -> list[Cost]:
    rank, points, options = case.input.dim() - 2, case.grad[:, 0].numel(), case.options
    output, grad_input, grad_grid = map(torch.zeros_like, (case.grad, case.input, case.coords))
    interpolation = ["bilinear", "nearest", "bicubic"].index(options["mode"])
    padding = STOCK_PADDINGS.index(options["padding_mode"])
    element = "f" if output.dtype == torch.float32 else "N3c104HalfE"
    costs = []
    for suffix, tensors in {
        "": (case.input, case.coords, output),
        "_backward": (case.grad, case.input, case.coords, grad_input, grad_grid),
    }.items():
        memory, pattern = Memory({}), f"grid_sampler_{rank}d{suffix}_kernelI{element}iE"
        arguments = b"".join([
            struct.pack("i4x", points),
            *(tensor_info(tensor, memory) for tensor in tensors),
            # Only the backward has the last two: the size of grad_input, and that it is wanted.
            struct.pack("ii?i?", interpolation, padding, False, grad_input.numel(), True),
        ])  # fmt: skip
        name = next(name for name in kernel_names(stock_cubin()) if pattern in name)
        counts = launch(
            read_kernel(stock_cubin(), name), (points // 256, 1), 256, arguments, memory
        )
        costs.append(Cost.of([counts], case))
    # Stock rounds positions to the data's type, which moves half-precision points a long way.
    if output.dtype == torch.float32:
        verify("stock", case, [output, grad_input, grad_grid], 2e-3)
    else:
        verify("stock", replace(case, wanted=(True, False)), [output, grad_input], 0.6)
    return costs


def joined(numbers: Iterable[float]) -> str:
    return ", ".join(f"{number:.0f}" for number in numbers)


def instructions(costs: list[Cost]) -> str:
    return joined(cost.instructions for cost in costs)


def sampler_figures(three: list[Cost], seven: list[Cost]) -> list[str]:
    further = ((b.instructions - a.instructions) / 4 for a, b in zip(three, seven, strict=True))
    return [instructions(three), joined(further), joined(cost.round_trips for cost in three)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=FILTERS, default=list(FILTERS))
    rows = {
        (name, dtype): partial(make_case, *FILTERS[name], DTYPES[dtype])
        for name in parser.parse_args().only
        for dtype in DTYPES
    }
    ptx_driver()  # built first, as that prints

    def table(title: str, *columns: str) -> Table:
        return Table(f"{title}: forward, and backward", "filter", "dtype", *columns)

    interior = table(
        "Three planar channels, all taps inside",
        *("instructions", "stock", "each further channel", "stock", "round trips", "stock"),
    )
    stock = {}
    for row, case in rows.items():
        stock[row] = stock_costs(case(3))
        ours = sampler_figures(our_costs(case(3)), our_costs(case(7)))
        theirs = sampler_figures(stock[row], stock_costs(case(7)))
        interior.add(*row, *(cell for pair in zip(ours, theirs, strict=True) for cell in pair))

    warps = table("The same points from a flow or a matrix", *WARPS, "stock's sampler alone")
    for row, case in rows.items():
        ours = (our_costs(case(function=warp)) for warp in WARPS)
        warps.add(*row, *map(instructions, [*ours, stock[row]]))

    others = table("Other inputs", *(name for title in OTHER_INPUTS for name in (title, "stock")))
    for row, case in rows.items():
        cases = [case(**options) for options in OTHER_INPUTS.values()]
        others.add(*row, *(instructions(f(c)) for c in cases for f in (our_costs, stock_costs)))


if __name__ == "__main__":
    main()
