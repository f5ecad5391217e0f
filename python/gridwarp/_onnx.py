"""What the functions become in an ONNX export: stock operators that map to standard nodes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn, Optional

import torch
import torch.nn.functional as F
from torch import Tensor

from ._arguments import Options
from ._tracing import size_tensor

_MODES = {
    "nearest": "nearest",
    **dict.fromkeys(("linear", "bilinear", "trilinear"), "linear"),
    **dict.fromkeys(("cubic", "bicubic", "tricubic"), "cubic"),
}
_STOCK_MODES = {"linear": 0, "nearest": 1, "cubic": 2}
_STOCK_PADDINGS = {"zeros": 0, "constant": 0, "border": 1, "reflection": 2}
# float32 holds these exactly.
_SMALL_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.uint16)
# Wrapped, so that a patch does not find and replace it.
stock_interpolate = partial(F.interpolate)


def refuse(what: str) -> NoReturn:
    raise NotImplementedError(f"gridwarp: ONNX cannot express {what}")


def _expressible(input: Tensor, options: Options) -> tuple[int, int]:
    """Stock's numbers for the mode and the padding."""
    paddings = set(options.padding_mode.split(","))
    mode = _MODES.get(options.mode)
    if mode is None:
        refuse(f"mode={options.mode!r}")
    if len(paddings) > 1:
        refuse(f"padding_mode={options.padding_mode.split(',')}")
    if not paddings <= _STOCK_PADDINGS.keys():
        refuse(f"padding_mode={options.padding_mode!r}")
    if options.indexing not in ("xy", "ij"):
        refuse(f"indexing={options.indexing!r}")
    if options.extent != "all":
        refuse(f"extent={options.extent!r}")
    if mode == "nearest" and options.nearest_mode != "round_half_even":
        refuse(f"nearest_mode={options.nearest_mode!r}")
    if any(options.fill) and paddings != {"constant"}:
        refuse(f"a fill with padding_mode={options.padding_mode!r}")
    if mode == "cubic" and options.cubic_coeff_a != -0.75:
        refuse(f"cubic_coeff_a={options.cubic_coeff_a}")
    if mode == "cubic" and input.dim() == 5:
        refuse(f"mode={options.mode!r} on a volume")
    if not (input.is_floating_point() or input.dtype in (*_SMALL_INTEGERS, torch.bool)):
        refuse(f"sampling an input of dtype {input.dtype}")
    return _STOCK_MODES[mode], _STOCK_PADDINGS[paddings.pop()]


def grid_sample(input: Tensor, grid: Tensor, options: Options) -> Tensor:
    mode, padding = _expressible(input, options)
    rank = input.dim() - 2
    # GridSample wants one float type, equal batches and as many point axes as spatial ones.
    wide = torch.float64 if input.dtype == torch.float64 else torch.float32
    data, grid = input.to(wide), grid.to(wide)
    if options.indexing == "ij":
        grid = grid.flip(-1)
    align = bool(options.align_corners)
    if options.pixel_coords:
        align = align and padding == _STOCK_PADDINGS["reflection"]
        grid = _normalised(grid, input.shape[2:], align)
    if data.shape[0] == 1 and grid.shape[0] != 1:
        data = data.expand(grid.shape[0], *data.shape[1:])
    elif grid.shape[0] == 1 and data.shape[0] != 1:
        grid = grid.expand(data.shape[0], *grid.shape[1:])
    points = grid.shape[1:-1]
    if rank == 1:
        data, grid = data.unsqueeze(2), torch.cat([grid, torch.zeros_like(grid)], -1)
    reshapes = grid.dim() != data.dim()
    if reshapes:
        grid = grid.flatten(1, -2)[(slice(None), *[None] * (data.dim() - 3))]

    result = torch.grid_sampler(data, grid, mode, padding, align)
    fill = options.fill
    if any(fill):
        if not all(value - value == 0 for value in fill):
            refuse(f"fill={options.fill}")
        inside = torch.grid_sampler(torch.ones_like(data[:, :1]), grid, mode, padding, align)
        result = result + (1 - inside) * data.new_tensor(fill).view(-1, *[1] * (data.dim() - 2))
    if reshapes or rank == 1:
        result = result.reshape(*result.shape[:2], *points)
    return _stored_as(result, input.dtype)


def _stored_as(result: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype in _SMALL_INTEGERS:
        result = result.round().clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return result.to(dtype)


def _normalised(pixels: Tensor, spatial: Sequence[int], align: bool) -> Tensor:
    components = [
        (2 * p + 1 - n) / torch.ones_like(p).mul(n - 1).clamp(min=1)
        if align
        else (2 * p + 1) / n - 1
        for p, n in zip(pixels.unbind(-1), reversed(spatial), strict=True)
    ]
    return torch.stack(components, -1)


def _pixel_lattice(size: Sequence[int], like: Tensor, indexing: str) -> Tensor:
    """Each point's own index, as (*size, R)."""
    axes = torch.meshgrid([torch.arange(n, device=like.device) for n in size], indexing="ij")
    return torch.stack(axes if indexing == "ij" else axes[::-1], -1).to(like.dtype)


def _at_least_float32(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def warp_flow(input: Tensor, flow: Tensor, options: Options) -> Tensor:
    offsets = _at_least_float32(flow).permute(0, *range(2, flow.dim()), 1)
    lattice = _pixel_lattice(flow.shape[2:], offsets, options.indexing)
    return grid_sample(input, offsets + lattice, options)


def affine_grid(theta: Tensor, size: Sequence[int], align: bool) -> Tensor:
    if torch.jit.is_tracing():
        return torch.affine_grid_generator(theta, size, align)
    # The newer exporter would take stock's operator apart.
    shape = [size[0], *size[2:], len(size) - 2]
    inputs, attributes = (theta, size_tensor(size)), {"align_corners": int(align)}
    return torch.onnx.ops.symbolic(
        "AffineGrid", inputs, {**attributes}, dtype=theta.dtype, shape=shape, version=20
    )


def warp_affine(
    input: Tensor, theta: Tensor, size: Optional[Sequence[int]], options: Options
) -> Tensor:
    rank = input.dim() - 2
    size = input.shape[2:] if size is None else size
    theta = _at_least_float32(theta)
    align, affine = bool(options.align_corners), theta.shape[1] == rank
    if affine and rank > 1 and options.indexing == "xy" and not options.pixel_coords:
        grid = affine_grid(theta, [theta.shape[0], 1, *size], align)
        return grid_sample(input, grid, options)

    lattice = _pixel_lattice(size, theta, options.indexing)
    if not options.pixel_coords:
        lattice = _normalised(lattice, size if options.indexing == "xy" else size[::-1], align)
    lattice = torch.cat([lattice, torch.ones_like(lattice[..., :1])], -1)
    grid = (lattice.flatten(0, -2) @ theta.transpose(1, 2)).reshape(-1, *size, theta.shape[1])
    return grid_sample(input, grid if affine else grid[..., :rank] / grid[..., rank:], options)


class _TracedResize(torch.autograd.Function):
    """The Resize node for the TorchScript-based exporter."""

    @staticmethod
    def forward(context: Any, input: Tensor, shape: Tensor, *options: Any) -> Tensor:
        result: Tensor = torch.ops.gridwarp.resize(input, shape.tolist()[2:], *options)
        return result

    @staticmethod
    def symbolic(graph: Any, input: Any, shape: Any, *options: Any) -> Any:
        absent = graph.op("prim::Constant")
        absent.setType(torch._C.OptionalType.ofTensor())
        # A suffix tells the type: s, i or f.
        attributes = {
            f"{key}_{type(value).__name__[0]}": value
            for key, value in _resize_attributes(*options).items()
        }
        return graph.op("Resize", input, absent, absent, shape, **attributes)


def _resize_attributes(
    mode: str, coordinate_mode: str, nearest_mode: str, prefilter: bool, antialias: bool, a: float
) -> dict[str, Any]:
    """None of ONNX's modes has a prefilter."""
    return {
        "mode": _MODES[mode],
        "coordinate_transformation_mode": coordinate_mode.removesuffix("_float32"),
        "nearest_mode": nearest_mode,
        "cubic_coeff_a": float(a),
        **({"antialias": 1, "exclude_outside": 1} if antialias else {}),
    }


def resize(
    input: Tensor,
    size: Sequence[int],
    mode: str,
    coordinate_mode: str,
    nearest_mode: str = "floor",
    prefilter: bool = True,
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
) -> Tensor:
    if mode not in _MODES:
        refuse(f"mode={mode!r}")
    options = (mode, coordinate_mode, nearest_mode, prefilter, antialias, cubic_coeff_a)
    if mode != "nearest" and not input.is_floating_point():
        return _stored_as(resize(_blendable(input), size, *options), input.dtype)
    lengths = [*input.shape[:2], *size]
    shape = size_tensor(lengths)
    if torch.jit.is_tracing():
        traced: Tensor = _TracedResize.apply(input, shape, *options)
        return traced
    # The operator itself checks the arguments; nothing uses its result.
    torch.ops.gridwarp.resize(input, size, *options)
    return torch.onnx.ops.symbolic(
        "Resize",
        (input, None, None, shape),
        _resize_attributes(*options),
        dtype=input.dtype,
        shape=lengths,
    )


def _blendable(input: Tensor) -> Tensor:
    if not (input.is_floating_point() or input.dtype in _SMALL_INTEGERS):
        refuse(f"blending an input of dtype {input.dtype}")
    return input if input.is_floating_point() else input.float()


def interpolate(
    input: Tensor,
    size: Optional[Sequence[int]],
    factors: Optional[Sequence[float]],
    mode: str,
    align_corners: Optional[bool],
    recompute: Optional[bool],
    antialias: bool,
) -> Tensor:
    if antialias:
        if size is None or factors is not None or align_corners:
            refuse("antialias with a scale_factor, or with align_corners")
        return resize(input, size, mode, "half_pixel", antialias=True, cubic_coeff_a=-0.5)
    rank = input.dim() - 2
    if _MODES.get(mode) == "linear":
        mode = {1: "linear", 2: "bilinear"}.get(rank, "trilinear")
    elif _MODES.get(mode) == "cubic":
        mode = "bicubic" if rank == 2 else refuse(f"mode={mode!r} with {rank} spatial axes")
    data = input if mode.startswith("nearest") else _blendable(input)
    result = stock_interpolate(data, size, factors, mode, align_corners, recompute)
    return result if data is input else _stored_as(result, input.dtype)


def deformable_attention(
    value: Tensor,
    lengths: Sequence[int],
    locations: Tensor,
    weights: Tensor,
    points: Optional[Sequence[int]],
) -> Tensor:
    """A GridSample for each level, whose batch is all heads of all items."""
    if points is None:
        points = [locations.shape[4]] * int(locations.shape[3])
        locations, weights = locations.flatten(3, 4), weights.flatten(3, 4)
    rank = len(lengths) // len(points)
    shapes = [lengths[first : first + rank] for first in range(0, len(lengths), rank)]
    images = _at_least_float32(value).permute(0, 2, 3, 1).flatten(0, 1)
    grids, weights = (
        t.to(images.dtype).transpose(1, 2).flatten(0, 1) for t in (locations, weights)
    )
    terms = []
    for shape, image, grid, weight in zip(
        shapes,
        images.split([math.prod(shape) for shape in shapes], 2),
        (2 * grids - 1).split(list(points), 2),
        weights.split(list(points), 2),
        strict=True,
    ):
        image = image.reshape(*image.shape[:2], *shape)
        samples = torch.grid_sampler(image, grid if rank == 2 else grid[:, :, None], 0, 0, False)
        terms.append((samples.flatten(3) * weight[:, None]).sum(3))
    total: Tensor = sum(terms[1:], terms[0])
    return total.reshape(value.shape[0], -1, total.shape[2]).transpose(1, 2).to(value.dtype)
