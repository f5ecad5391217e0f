"""Runs our sm_90 machine code on the CPU, and counts what a GPU would issue."""

import tempfile
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import gridwarp
from tests.support.cases import Case, in_layout
from tests.support.cuda_build import objects, ptx_driver
from tests.support.driver import Driver
from tests.support.sass.listing import Kernel, kernel_names, read_kernel
from tests.support.sass.machine import Counts, Machine
from tests.support.sass.state import WARP, Memory, Threads

SIZES = {2: (32, 256), 3: (8, 8, 128)}
FILTERS = {
    "2-D linear": (2, "bilinear"),
    "3-D linear": (3, "bilinear"),
    "2-D cubic": (2, "bicubic"),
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


def counted(case: Case) -> tuple[list[Tensor], list[Cost]]:
    """The result and the gradients, and the costs of the forward and the backward pass."""
    plain = ptx_driver()
    # With one processor, a small call is split as a large one is on a real GPU.
    driver = CountingDriver(plain.program, "auto", processors=1, environment=plain.environment)
    output, forward = driver.sample(case), Cost.of(driver.launches, case)
    return [output, *driver.gradients(case)], [forward, Cost.of(driver.launches, case)]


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
