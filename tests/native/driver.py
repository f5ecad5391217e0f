"""Calls the back ends of driver.cpp with torch tensors. Fields follow core/problem.h."""

import math
import os
import random
import re
import struct
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import torch

import gridwarp
from cases import COORDINATE_MODES, FLOATS, INTEGERS, NEAREST_MODES, PADDINGS

FILTER_CODES = {"nearest": 1, "bilinear": 2, "bicubic": 4, "bspline3": 5}

EVERY_INSTRUCTION_SET = "-DINSTRUCTION_SETS=" + ";".join(gridwarp.available_instruction_sets())


class Gapped(NamedTuple):
    """A tensor's memory, with `gap` unused bytes between its two halves."""

    tensor: torch.Tensor
    gap: int


def build(name, *options, project="."):
    """Builds the drivers of a CMake project beside this file in build/<name>, and returns that."""
    here = Path(__file__).parent
    folder = here.parents[1] / "build" / name
    for arguments in (
        ["-GNinja", "-S", here / project, "-B", folder, *options],
        ["--build", folder, "--parallel", str(os.cpu_count())],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=sys.stderr)
    return folder


def extent(tensor):
    """The bytes from a tensor's first element to its last, as a view."""
    length = 1 + sum(
        (n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tensor.detach().as_strided([length], [1]).view(torch.uint8)


def poisoned(shape, dtype, channels_last=False):
    tensor = torch.empty(shape, dtype=dtype)
    if channels_last:
        tensor = tensor.new_empty(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
    extent(tensor).fill_(255)
    return tensor


def innermost_first(values, rest=1):
    return [*reversed(values), *[rest] * 3][:3]


def header(tensor):
    return [
        tensor,
        [*FLOATS, *INTEGERS].index(tensor.dtype),
        tensor.stride(0) * (tensor.shape[0] > 1),
        tensor.stride(1),
    ]


def view(tensor):
    if tensor is None:
        return [0] * 5
    flat = tensor.flatten(2)
    return [*header(flat), flat.stride(2) if flat.shape[2] > 1 else 1]


def image(tensor):
    return (
        [0] * 7 if tensor is None else [*header(tensor), *innermost_first(tensor.stride()[2:], 0)]
    )


def coords_view(function, coords):
    return view(
        coords.movedim(-1, 1) if function == "grid_sample" and coords is not None else coords
    )


def coordinates(function, coords, rank, points, options):
    source = ["grid_sample", "warp_flow", "warp_affine"].index(function)
    source += function == "warp_affine" and coords.shape[1] > rank
    return [
        source,
        options["indexing"] == "ij",
        options.get("pixel_coords", True),
        options["align_corners"],
        *coords_view(function, coords),
        rank,
        coords.shape[0],
        math.prod(points),
        *innermost_first(points),
    ]


def sampling(case, order=(0, 0, 0)):
    options, spatial = case.options, case.input.shape[2:]
    padding = options["padding_mode"]
    paddings = [padding] * len(spatial) if isinstance(padding, str) else padding
    fill = torch.tensor(options["fill"], dtype=torch.float64).flatten()
    return [
        *coordinates(case.function, case.coords, len(spatial), case.grad.shape[2:], options),
        FILTER_CODES[options["mode"]],
        *case.grad.shape[:2],
        case.input.shape[0],
        *innermost_first(spatial),
        *innermost_first([PADDINGS.index(p) for p in paddings], 0),
        *order,
        not fill.isfinite().all(),
        options["cubic_coeff_a"],
        fill if fill.any() else 0,
        len(fill) > 1,
    ]


@dataclass
class Driver:
    program: Path
    variant: str
    chunks: int = 0
    processors: int = 2
    deterministic: bool = False
    seed: int = 0
    gap: int = 0  # bytes between the halves of the input, which must be its two rows
    environment: dict = field(default_factory=dict, repr=False)
    paths: Counter = field(default_factory=Counter, init=False, repr=False)

    def call(self, op, fields):
        """Tensors among the fields are sent as their memory, and updated with what comes back."""
        message, memories = [], []
        for value in fields:
            value = Gapped(value, 0) if torch.is_tensor(value) else value
            if isinstance(value, Gapped):
                memories.append(memory := extent(value.tensor))
                message += [
                    struct.pack("qqq", len(memory), memory.data_ptr() % 16, value.gap),
                    memory.numpy().tobytes(),
                ]
            else:
                message.append(struct.pack("d" if isinstance(value, float) else "q", value))
        returned = torch.frombuffer(bytearray(self.run(op, b"".join(message))), dtype=torch.uint8)
        for memory, part in zip(memories, returned.split([len(m) for m in memories]), strict=True):
            memory.copy_(part)

    def run(self, op, message):
        """The memory of the tensors after the call."""
        settings = (self.chunks, self.processors, int(self.deterministic), self.seed)
        process = subprocess.run(
            [self.program, op, self.variant, *map(str, settings)],
            input=message,
            capture_output=True,
            env={
                **os.environ,
                **self.environment,
                "ASAN_OPTIONS": "detect_leaks=0",
                "TSAN_OPTIONS": "atexit_sleep_ms=0",
            },
        )
        assert process.returncode == 0, process.stderr.decode()
        for count, name in re.findall(r"^(\d+) (.*)", process.stderr.decode(), re.M):
            self.paths[name] += int(count)
        return process.stdout

    def input(self, tensor):
        data, *rest, x, y, z = image(tensor)
        return [Gapped(data, self.gap), *rest, x, y + self.gap // tensor.itemsize, z]

    def sample(self, case, order=(0, 0, 0)):
        output = poisoned(case.grad.shape, case.input.dtype, case.options["channels_last"])
        self.call("sample", [*sampling(case, order), *self.input(case.input), *view(output)])
        return output

    def gradients(self, case):
        input, coords = case.input, case.coords
        grad_input = grad_coords = computed = None
        if case.wanted[0]:
            grad_input = poisoned(
                input.shape, input.dtype, input.shape[1] > 1 and input.stride(1) == 1
            )
        if case.wanted[1] and case.options["mode"] == "nearest":
            grad_coords = torch.zeros_like(coords)
        elif case.wanted[1]:
            grad_coords = computed = poisoned(coords.shape, coords.dtype)
        if grad_input is not None or computed is not None:
            tensors = [
                *view(case.grad),
                *self.input(input),
                *image(grad_input),
                *coords_view(case.function, computed),
            ]
            self.call("backward", [*sampling(case), *tensors])
        return [grad for grad in (grad_input, grad_coords) if grad is not None]

    def affine_grid(self, theta, grid, align_corners, adjoint=False):
        options = {"indexing": "xy", "pixel_coords": False, "align_corners": align_corners}
        fields = coordinates("warp_affine", theta, grid.shape[-1], grid.shape[1:-1], options)
        self.call("affine_grid" + "_adjoint" * adjoint, [*fields, *view(grid.movedim(-1, 1))])

    def resize(
        self, tensor, size, mode, coordinate_mode, nearest_mode, channels_last, adjoint=False
    ):
        dense = poisoned(tensor.shape, tensor.dtype, channels_last).copy_(tensor)
        result = poisoned([*tensor.shape[:2], *size], tensor.dtype, channels_last)
        inner = tensor.shape[1] if channels_last else 1
        small, large = (size, tensor.shape[2:]) if adjoint else (tensor.shape[2:], size)
        self.call(
            "resize",
            [
                FILTER_CODES[mode],
                COORDINATE_MODES.index(coordinate_mode),
                NEAREST_MODES.index(nearest_mode),
                adjoint,
                dense,
                result,
                header(tensor)[1],
                len(size),
                math.prod(tensor.shape[:2]) // inner,
                inner,
                *innermost_first(small),
                *innermost_first(large),
            ],
        )
        return result


def random_cuda_variant(driver, seed):
    rng = random.Random(seed + 1)
    return replace(
        driver,
        variant=rng.choice(["auto", "auto", "scalar", "vector", "vector", "wide"]),
        chunks=rng.choice([0, 0, 1, 3]),
        processors=rng.choice([1, 132]),
        deterministic=rng.random() < 0.3,
        seed=seed,
    )
