"""Calls tests/native/driver.cpp with torch tensors. Fields follow core/problem.h."""

import math
import os
import random
import re
import struct
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import torch

import gridwarp
from tests.support import reference
from tests.support.cases import (
    COORDINATE_MODES,
    EXTENTS,
    FLOATS,
    INTEGERS,
    NEAREST_MODES,
    SPLINES,
)
from tests.support.project import ROOT

FILTER_NAMES = {"bilinear": "linear", "label": "linear", "bicubic": "cubic"}
_PRIVATE_OPTIONS = ["antialias", "matrix_entry", "converts_taps", "swaps_bytes"]


class Gapped(NamedTuple):
    """A tensor's memory, with `gap` unused bytes between its two halves."""

    tensor: torch.Tensor
    gap: int


def build(name, *options, project="native"):
    """Builds the drivers of a CMake project of tests/ in build/<name>, and returns that."""
    folder = ROOT / "build" / name
    for arguments in (
        ["-GNinja", "-S", ROOT / "tests" / project, "-B", folder, *options],
        ["--build", folder, "--parallel", str(os.cpu_count())],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=sys.stderr)
    return folder


# A build takes minutes, so `./run test` has the fastest set, and `./run platforms` the other.
SANITIZED_SET = os.environ.get("GRIDWARP_SANITIZED_SET", gridwarp.available_instruction_sets()[-1])


def under_address_sanitizer():
    return build(f"native-{SANITIZED_SET}", f"-DINSTRUCTION_SET={SANITIZED_SET}")


def under_thread_sanitizer():
    return build("races", "-DTHREAD_SANITIZER=ON")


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


def paddings_of(options, rank):
    padding = options["padding_mode"]
    return [padding] * rank if isinstance(padding, str) else padding


def margin(padding, length):
    is_one_pixel = padding == "border" and length == 1
    return reference.MARGIN * (reference.has_margin(padding) and not is_one_pixel)


def sum_type(dtype):
    return torch.float32 if dtype == torch.float32 or dtype.itemsize <= 2 else torch.float64


def interpolation(options, batches, spatial, prefilters, order=(0, 0, 0), as_scipy=False):
    """A Sampling without its coordinates."""
    paddings = paddings_of(options, len(spatial))
    margins = [prefilters * margin(*axis) for axis in zip(paddings, spatial, strict=True)]
    fill = torch.tensor(options["fill"], dtype=torch.float64).flatten()
    return [
        FILTER_NAMES.get(options["mode"], options["mode"]),
        *batches,
        *innermost_first([n + 2 * m for n, m in zip(spatial, margins, strict=True)]),
        *innermost_first(paddings, "zeros"),
        *order,
        not fill.isfinite().all(),
        options.get("nearest_mode") == "round_prefer_ceil",
        EXTENTS.index(options.get("extent", "all")),
        options["mode"] == "label",
        as_scipy,
        *(options.get(name, 0) for name in _PRIVATE_OPTIONS),
        *innermost_first(margins, 0),
        options.get("cubic_coeff_a", -0.75),
        fill if fill.any() else 0,
        len(fill) > 1,
        *options.get("lattice", [0, 0]),
        "lattice" in options,
    ]


def sampling(case, *variations):
    options, spatial = case.options, case.input.shape[2:]
    batches = [*case.grad.shape[:2], case.input.shape[0]]
    return [
        *coordinates(case.function, case.coords, len(spatial), case.grad.shape[2:], options),
        *interpolation(options, batches, spatial, case.prefilters, *variations),
    ]


def heads(tensor):
    return [0] * 6 if tensor is None else [*header(tensor), *tensor.stride()[2:4]]


def attention(case, level_tensors):
    first_pixels = accumulate(map(math.prod, case.shapes[:-1]), initial=0)
    levels = [
        [*innermost_first(shape), first_pixel, end_point]
        for shape, first_pixel, end_point in zip(
            case.shapes, first_pixels, accumulate(case.points), strict=True
        )
    ]
    _, queries, _, points, rank = case.locations.shape
    return [
        *(
            rank,
            *case.value.shape,
            queries,
            points,
            len(levels),
            torch.tensor(levels, dtype=torch.int32),
        ),
        *(field for tensor in case.tensors for field in heads(tensor)),
        case.locations.stride(4),
        *level_tensors,
    ]


def resizing(
    tensor,
    dense,
    result,
    size,
    arguments,
    channels_last,
    adjoint=False,
    antialias=False,
    cubic_coeff_a=-0.75,
):
    mode, coordinate_mode, nearest_mode = arguments
    inner = tensor.shape[1] if channels_last else 1
    small, large = (size, tensor.shape[2:]) if adjoint else (tensor.shape[2:], size)
    return [
        FILTER_NAMES.get(mode, mode),
        COORDINATE_MODES.index(coordinate_mode),
        NEAREST_MODES.index(nearest_mode),
        adjoint,
        mode == "label",
        antialias,
        dense,
        result,
        header(tensor)[1],
        len(size),
        math.prod(tensor.shape[:2]) // inner,
        inner,
        *innermost_first(small),
        *innermost_first(large),
        cubic_coeff_a,
        *[0.0] * 3,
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
    emulator: tuple = ()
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
            elif isinstance(value, str):
                message.append(value.encode() + b"\0")
            else:
                message.append(struct.pack("d" if isinstance(value, float) else "q", value))
        returned = torch.frombuffer(bytearray(self.run(op, b"".join(message))), dtype=torch.uint8)
        for memory, part in zip(memories, returned.split([len(m) for m in memories]), strict=True):
            memory.copy_(part)

    def run(self, op, message):
        """The memory of the tensors after the call."""
        settings = (self.chunks, self.processors, int(self.deterministic), self.seed)
        process = subprocess.run(
            [*self.emulator, self.program, op, self.variant, *map(str, settings)],
            input=message,
            capture_output=True,
            env={
                **os.environ,
                **self.environment,
                "ASAN_OPTIONS": "detect_leaks=0:handle_sigill=1",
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

    def line_pass(self, source, target, dim, options, axis_map=None, adjoint=False, as_scipy=False):
        """`options` are those of grid_sample, for this one axis and one fill."""
        length, output_length = (t.shape[dim] for t in (source, target)[:: -1 if adjoint else 1])
        others = [d for d in reversed(range(source.dim())) if d != dim]
        in_double = as_scipy or torch.float64 in (sum_type(source.dtype), sum_type(target.dtype))
        prefilters = options["mode"] in SPLINES and options["prefilter"]
        fields = [
            *[0, 0, 0, options["align_corners"], *view(None), *[0] * 6],
            *interpolation(options, [1] * 3, [length], prefilters, as_scipy=as_scipy),
            *[prefilters, axis_map is not None, adjoint, in_double, False],
            *map(float, axis_map or [0] * 3),
            *[output_length, options.get("first_output", 0), options.get("skips_unread", False)],
            *([options["kernel"], len(options["kernel"])] if "kernel" in options else [0, 0]),
            options.get("parity", 0),
            *[len(others), *(source.shape[d] for d in others)],
        ]
        for tensor in (source, target):
            fields += [*header(tensor)[:2], *map(tensor.stride, (dim, *others))]
        self.call("line_pass", fields)

    def prefiltered(self, case, tensor, adjoint=False):
        """What the glue does around a kernel that reads only floats."""
        if not case.prefilters:
            mode = case.options["mode"]
            needs_floats = mode in SPLINES or reference.TAPS[mode] not in (1, 2, 4)
            is_converted = needs_floats and not case.options.get("antialias")
            return tensor.to(sum_type(tensor.dtype)) if is_converted else tensor
        spatial, fill = (
            case.input.shape[2:],
            torch.tensor(case.options["fill"], dtype=torch.float64),
        )
        axes = enumerate(paddings_of(case.options, len(spatial)))
        for axis, padding in sorted(axes, key=lambda axis: axis[1] == "constant"):
            shape = list(tensor.shape)
            shape[axis + 2] = spatial[axis] + 2 * margin(padding, spatial[axis]) * (not adjoint)
            options = case.options | {"padding_mode": padding, "fill": 0.0, "extent": "all"}
            result = poisoned(shape, sum_type(tensor.dtype))
            fills = fill.flatten().tolist() if padding == "constant" and not adjoint else [0.0]
            parts = zip(
                tensor.chunk(len(fills), 1), result.chunk(len(fills), 1), fills, strict=True
            )
            for source, target, options["fill"] in parts:
                self.line_pass(source, target, axis + 2, options, adjoint=adjoint)
            tensor = result
        return tensor

    def sample(self, case, order=(0, 0, 0), as_scipy=False, dtype=None, flipped=(), output=None):
        """The input's memory runs backwards along the `flipped` spatial axes."""
        if output is None:
            dtype = dtype or case.input.dtype
            output = poisoned(case.grad.shape, dtype, case.options["channels_last"])
        input = self.input(self.prefiltered(case, case.input))
        flips = innermost_first([axis in flipped for axis in range(case.input.dim() - 2)], 0)
        self.call("sample", [*sampling(case, order, as_scipy), *input, *flips, *view(output)])
        return output

    def gradients(self, case):
        if not any(case.wanted):
            return []
        input, coords = self.prefiltered(case, case.input), case.coords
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
                *view(case.grad.to(input.dtype)),
                *self.input(input),
                *image(grad_input),
                *coords_view(case.function, computed),
            ]
            self.call("backward", [*sampling(case), *tensors])
        if grad_input is not None:
            grad_input = self.prefiltered(case, grad_input, adjoint=True).to(case.input.dtype)
        return [grad for grad in (grad_input, grad_coords) if grad is not None]

    def affine_grid(self, theta, grid, align_corners, adjoint=False):
        options = {"indexing": "xy", "pixel_coords": False, "align_corners": align_corners}
        fields = coordinates("warp_affine", theta, grid.shape[-1], grid.shape[1:-1], options)
        self.call("affine_grid" + "_adjoint" * adjoint, [*fields, *view(grid.movedim(-1, 1))])

    def resize(
        self,
        tensor,
        size,
        mode,
        coordinate_mode,
        nearest_mode,
        channels_last,
        adjoint=False,
        **options,
    ):
        dense = poisoned(tensor.shape, tensor.dtype, channels_last).copy_(tensor)
        result = poisoned([*tensor.shape[:2], *size], tensor.dtype, channels_last)
        arguments = mode, coordinate_mode, nearest_mode
        self.call(
            "resize",
            resizing(tensor, dense, result, size, arguments, channels_last, adjoint, **options),
        )
        return result

    def resize_argmax(self, tensor, size, *arguments, channels_last):
        """Only the tensor's lines need be dense."""
        result = poisoned([len(tensor), *size], torch.int64)
        fields = resizing(tensor, 0, result, size, arguments, channels_last)
        self.call("resize_argmax", [*fields, *image(tensor), tensor.shape[1]])
        return result

    def resize_bytes(self, tensor, size, mode, antialias, align_corners, channels_last):
        """The tensor's lines must be dense. `channels_last` is for the result of such a tensor."""
        is_interleaved = tensor.stride(3) == tensor.shape[1] and tensor.stride(1) == 1
        result = poisoned([*tensor.shape[:2], *size], torch.uint8, is_interleaved and channels_last)
        arguments, cubic = (mode, "half_pixel", "floor"), -0.5 if antialias else -0.75
        fields = resizing(tensor, 0, 0, size, arguments, is_interleaved, False, antialias, cubic)
        if align_corners:
            fields[1] = (
                len(COORDINATE_MODES) if antialias else COORDINATE_MODES.index("align_corners")
            )
        self.call("resize_bytes", [*fields, *image(tensor), *image(result), tensor.shape[1]])
        return result

    def attention(self, case, level_tensors=(0, 0, 0)):
        """The result and the wanted gradients."""
        fields = attention(case, level_tensors)
        grad = case.grad.unflatten(2, case.value.shape[2:])
        output = poisoned(grad.shape, grad.dtype)
        self.call("attend", [*fields, *heads(output)])
        grads = [
            poisoned(t.shape, t.dtype) if w else None
            for t, w in zip(case.tensors, case.wanted, strict=True)
        ]
        self.call("attend_backward", [*fields, *(x for t in (grad, *grads) for x in heads(t))])
        return [output.flatten(2), *(t for t in grads if t is not None)]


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
