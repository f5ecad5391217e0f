"""Instructions and memory round trips of the CUDA kernels beside stock's, without a GPU.

These are counts, not timings. Both libraries' sm_90 machine code is run on the CPU, and its results
are checked. It needs the CUDA build that `./run counts` makes.
"""

import argparse
import struct
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from cuda_build import BUILD, objects, ptx_driver
from driver import Driver, extent
from torch import Tensor

import gridwarp
from cases import STOCK_PADDINGS, Case, in_layout
from measure import Table, check
from sass.listing import Kernel, extract_cubin, kernel_names, read_kernel
from sass.machine import Counts, Machine
from sass.state import WARP, Memory, Threads

SIZES = {2: (32, 256), 3: (8, 8, 128)}
FILTERS = {
    "2-D linear": (2, "bilinear"),
    "3-D linear": (3, "bilinear"),
    "2-D cubic": (2, "bicubic"),
}
DTYPES = {"float32": torch.float32, "float16": torch.float16}
WARPS = ("warp_flow", "warp_affine")
# Among scattered points, nearly every warp has one at an edge.
OTHER_INPUTS = {
    "scattered, zeros": {"spread": 1.05},
    "scattered, reflection": {"spread": 1.05, "padding": "reflection"},
    "64 channels, channels-last": {"channels": 64, "channels_last": True},
}


class Cost(NamedTuple):
    instructions: float  # per point, over all kernels of the call
    round_trips: int  # of the kernel with the most

    @staticmethod
    def of(launches: list[Counts], case: Case) -> "Cost":
        warps = case.grad[:, 0].numel() / WARP
        return Cost(sum(c.issued for c in launches) / warps, max(c.round_trips for c in launches))


def launch(
    kernel: Kernel, grid: tuple[int, int], block: int, data: bytes, memory: Memory
) -> Counts:
    return Machine(kernel, Threads(grid, block, data, kernel.jump_table), memory).run()


def verify(name: str, case: Case, results: list[Tensor], tolerance: float) -> None:
    exact = replace(case, input=case.input.float(), grad=case.grad.float()).run(gridwarp)
    for actual, expected in zip(results, exact, strict=True):
        check(name, actual, expected, tolerance)


@dataclass
class CountingDriver(Driver):
    """Has the real host code choose the launches, and then runs their machine code."""

    def run(self, op: str, message: bytes) -> bytes:
        with tempfile.NamedTemporaryFile("r") as recording:
            self.environment = self.environment | {"GRIDWARP_RECORDING": recording.name}
            length, steps = len(super().run(op, message)), [line.split() for line in recording]
        memory, self.launches = Memory({}), []
        for step, *fields in steps:
            if step == "memory":
                memory.blocks[int(fields[0])] = np.frombuffer(
                    bytearray.fromhex(fields[1]), np.uint8
                )
            elif step == "memset":
                address, value, count = map(int, fields)
                memory.blocks[address][:count] = value
            else:
                name, (*grid, block) = fields[0], map(int, fields[1:4])
                kernel = read_kernel(next(o for o in objects() if name in kernel_names(o)), name)
                self.launches.append(launch(kernel, grid, block, bytes.fromhex(fields[4]), memory))
        return b"".join(block.tobytes() for block in memory.blocks.values())[:length]


def our_costs(case: Case) -> list[Cost]:
    plain = ptx_driver()
    # With one processor, a small call is split as a large one is on a real GPU.
    driver = CountingDriver(plain.program, "auto", processors=1, environment=plain.environment)
    output, forward = driver.sample(case), Cost.of(driver.launches, case)
    verify("gridwarp", case, [output, *driver.gradients(case)], 2e-3)
    return [forward, Cost.of(driver.launches, case)]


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


def make_case(
    rank: int,
    mode: str,
    dtype: torch.dtype,
    channels: int = 3,
    function: str = "grid_sample",
    padding: str = "zeros",
    spread: float = 0,
    channels_last: bool = False,
) -> Case:
    """A gentle zoom with all taps inside, or points scattered over `spread` times the image."""
    torch.manual_seed(0)
    size = SIZES[rank]
    theta = torch.diag(torch.tensor([1 - 4.3 / n for n in size[::-1]] + [0]))[None, :rank]
    coords = gridwarp.affine_grid(theta, [1, 1, *size], False)
    options = {"mode": mode, "padding_mode": padding, "align_corners": False, "indexing": "xy"}
    options |= {"fill": 0.0, "cubic_coeff_a": -0.75, "pixel_coords": False}
    options["channels_last"] = channels_last
    if spread:
        coords = (2 * torch.rand_like(coords) - 1) * spread
    if function == "warp_flow":
        identity = gridwarp.affine_grid(torch.eye(rank, rank + 1)[None], [1, 1, *size], False)
        coords = ((coords - identity) * torch.tensor(size[::-1]) / 2).movedim(-1, 1).contiguous()
        del options["pixel_coords"]
    elif function == "warp_affine":
        coords, options["size"] = theta, size
    input, grad = torch.randn(2, 1, channels, *size).to(dtype)
    if channels_last:
        input, grad = in_layout(input, "channels_last"), in_layout(grad, "channels_last")
    coords = coords.to(dtype if function == "grid_sample" else torch.float32)
    return Case(function, input, coords, grad, options, (True, True))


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
