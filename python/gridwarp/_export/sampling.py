"""The samplers as torch.grid_sampler, which is ONNX's GridSample."""

import math
from collections.abc import Sequence
from typing import Any, Optional

import torch
from torch import Tensor

from .._ops.arguments import SharedOptions
from .common import (
    MODES,
    RADII,
    as_floats,
    check_blendable,
    has_opset,
    is_always,
    is_so_in_example,
    profile,
    refuse,
    stored_as,
)

_STOCK_MODES = {"linear": 0, "nearest": 1, "cubic": 2}
_STOCK_PADDINGS = {"zeros": 0, "constant": 0, "border": 1, "reflection": 2}
# No tap of a normalised coordinate beyond this reaches the image.
_FAR = 16.0


def _expressible(input: Tensor, options: SharedOptions) -> tuple[str, str]:
    """The mode and the padding."""
    paddings = set(options.padding_mode.split(","))
    mode = MODES.get(options.mode)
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
    if not all(value - value == 0 for value in options.fill):
        refuse(f"fill={options.fill}")
    if any(is_so_in_example(length == 0) for length in input.shape[2:]):
        refuse("an input with an empty spatial axis")
    check_blendable(input, mode)
    return mode, paddings.pop()


def _within(values: Tensor, low: Any, high: Any) -> Tensor:
    """Runtimes turn a position into an integer, which fails if it is huge. NaN counts as -inf."""
    return torch.where(values > low, torch.where(values < high, values, high), low)


def _with_single_pixels_doubled(data: Tensor) -> Tensor:
    for axis, length in enumerate(data.shape[2:], 2):
        if not is_always(length > 1):
            # Not max(length, 2), which export would drop: it takes a dynamic length to be over 1.
            indices = torch.arange(length + 1 // length, device=data.device)
            data = data.index_select(axis, torch.where(indices < length, indices, 0))
    return data


def _stock_sample(data: Tensor, grid: Tensor, mode: int, padding: int, align: bool) -> Tensor:
    if not has_opset(20) and (data.dim() == 5 or data.dtype == torch.float64):
        refuse(f"sampling {'a volume' if data.dim() == 5 else 'in float64'} before opset 20")
    if padding != _STOCK_PADDINGS["reflection"]:
        grid = _within(grid, -_FAR, _FAR)
    elif align and mode != _STOCK_MODES["nearest"]:
        # ONNX Runtime 1.23 reads outside the image when it reflects about a single pixel's centre.
        data = _with_single_pixels_doubled(data)
    return torch.grid_sampler(data, grid, mode, padding, align)


def _with_one_batch(data: Tensor, grid: Tensor) -> list[Tensor]:
    first, second = data.shape[0], grid.shape[0]
    if torch.jit.is_tracing():
        # The example does not tell which batch of 1 will stay so.
        batch: Any = torch.where(torch.as_tensor(first == 1), second, first)
        return [t.expand(batch, *t.shape[1:]) if t.shape[0] == 1 else t for t in (data, grid)]
    # Comparing a dynamic batch with a fixed 1 would tie it to the example.
    if is_always(first == 1) != is_always(second == 1):
        batch = second if is_always(first == 1) else first
    elif first == second:
        return [data, grid]
    else:
        batch = second if first == 1 else first
    return [t.expand(batch, *t.shape[1:]) for t in (data, grid)]


def _normalised(pixels: Tensor, length: int, align: bool) -> Tensor:
    if align:
        return (2 * pixels + 1 - length) / (pixels.new_ones(1) * (length - 1)).clamp(min=1)
    return (2 * pixels + 1) / length - 1


def _in_pixels(normalised: Tensor, length: int, align: bool) -> Tensor:
    return (normalised + 1) / 2 * (length - 1) if align else ((normalised + 1) * length - 1) / 2


def _folded(pixels: Tensor, length: int, align: bool) -> Tensor:
    """Without whole periods of reflection. What is not finite reads the first pixel."""
    period = (pixels.new_ones(1) * 2 * (length - int(align))).clamp(min=1)
    return torch.where(pixels - pixels == 0, pixels, 0).fmod(period)


def _nearest_pixel(pixels: Tensor, length: int, padding: str, align: bool) -> Tensor:
    """Rounded here, as normalising could move a tie."""
    if padding == "reflection":
        edge = 0 if align else 0.5
        span = (pixels.new_ones(1) * (length - 1 + 2 * edge)).clamp(min=1)
        distance = (pixels + edge).abs()
        pixels = (distance - 2 * span * (distance / (2 * span)).round()).abs() - edge
    return pixels.round()


def _weight_inside(pixels: Sequence[Tensor], lengths: Sequence[int], mode: str) -> Tensor:
    """It is exactly 1 away from the edges, where sampling ones would let a large fill leak in."""
    radius, weights = RADII[mode], []
    for p, length in zip(pixels, lengths, strict=True):
        p = _within(p, -_FAR, p.new_ones(1) * length + _FAR)
        taps = p.floor()[..., None] + torch.arange(1 - radius, radius + 1, device=p.device)
        is_outside = (taps < 0) | (taps >= length)
        weights.append(1 - (profile(mode, taps - p[..., None], -0.75) * is_outside).sum(-1))
    return math.prod(weights[1:], start=weights[0])


def grid_sample(input: Tensor, grid: Tensor, options: SharedOptions) -> Tensor:
    mode, padding = _expressible(input, options)
    # GridSample wants one float type, equal batches and as many point axes as spatial ones.
    data = as_floats(input)
    data, grid = _with_one_batch(data, grid.to(data.dtype))
    if options.indexing == "ij":
        grid = grid.flip(-1)
    lengths, points, align = input.shape[:1:-1], grid.shape[1:-1], bool(options.align_corners)
    axes = [(grid[..., k], length) for k, length in enumerate(lengths)]
    if padding == "reflection" and options.pixel_coords:
        axes = [(_folded(p, n, align), n) for p, n in axes]
    elif padding == "reflection":
        near = [_normalised(_folded(_in_pixels(g, n, align), n, align), n, align) for g, n in axes]
        grid = torch.where(grid.abs() <= _FAR, grid, torch.stack(near, -1))
    elif align and not (options.pixel_coords or all(is_always(n > 1) for n in lengths)):
        # Every finite coordinate reads an aligned axis of one pixel, but inf and NaN are outside.
        axes = [(_in_pixels(g, n, align), n) for g, n in axes]
        options = options._replace(pixel_coords=True)
    if options.pixel_coords:
        if mode == "nearest":
            axes = [(_nearest_pixel(p, n, padding, align), n) for p, n in axes]
        align = align and padding == "reflection"
        grid = torch.stack([_normalised(p, n, align) for p, n in axes], -1)

    def sample(image: Tensor) -> Tensor:
        at = grid
        if len(lengths) == 1:
            # Reflection would read a single row again with a weight of 0, and so turn inf into NaN.
            rows = [image] * (2 if padding == "reflection" else 1)
            image, at = torch.stack(rows, 2), torch.cat([at, torch.zeros_like(at)], -1)
        if at.dim() != image.dim():
            at = at.flatten(1, -2)[(slice(None), *[None] * (image.dim() - 3))]
        result = _stock_sample(image, at, _STOCK_MODES[mode], _STOCK_PADDINGS[padding], align)
        return result if at.dim() == grid.dim() else result.reshape(*result.shape[:2], *points)

    result = sample(data)
    if any(options.fill):
        if mode == "nearest":
            inside = sample(torch.ones_like(data[:, :1]))
        else:
            pixels = [p if options.pixel_coords else _in_pixels(p, n, align) for p, n in axes]
            inside = _weight_inside(pixels, lengths, mode)[:, None]
        fill = [float(v != 0) if input.dtype == torch.bool else v for v in options.fill]
        # Torch 2.11 loses a constant tensor that a decomposition makes.
        fills = torch.cat([data.new_full([1], value) for value in fill])
        result = result + (1 - inside) * fills.view(-1, *[1] * len(points))
    return stored_as(result, input.dtype)


def _indices(size: Sequence[int], like: Tensor, indexing: str) -> list[tuple[Tensor, int]]:
    """For each component, the points' own indices in a shape that broadcasts, and their count."""
    axes = [
        (torch.arange(n, device=like.device).to(like.dtype).view(-1, *[1] * inner), n)
        for inner, n in enumerate(reversed(size))
    ]
    return axes[::-1] if indexing == "ij" else axes


def warp_flow(input: Tensor, flow: Tensor, options: SharedOptions) -> Tensor:
    flow = as_floats(flow)
    indices = _indices(flow.shape[2:], flow, options.indexing)
    grid = torch.stack([flow[:, k] + index for k, (index, _) in enumerate(indices)], -1)
    return grid_sample(input, grid, options)


def _transformed(
    theta: Tensor, size: Sequence[int], align: bool, in_pixels: bool = False, indexing: str = "xy"
) -> Tensor:
    """ONNX has AffineGrid only from opset 20, and defines it otherwise for an axis of length 1."""
    columns = theta[(slice(None), *[None] * len(size))]
    grid = columns[..., len(size)]
    for k, (index, length) in enumerate(_indices(size, theta, indexing)):
        lattice = index if in_pixels else _normalised(index, length, align)
        grid = grid + lattice[..., None] * columns[..., k]
    return grid


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: Optional[bool]) -> Tensor:
    return _transformed(as_floats(theta), size[2:], bool(align_corners)).to(theta.dtype)


def warp_affine(
    input: Tensor,
    theta: Tensor,
    size: Optional[Sequence[int]],
    options: SharedOptions,
    antialias: bool,
) -> Tensor:
    if antialias:
        refuse("an antialiased warp")
    rank = input.dim() - 2
    size = input.shape[2:] if size is None else size
    align = bool(options.align_corners)
    grid = _transformed(as_floats(theta), size, align, options.pixel_coords, options.indexing)
    if theta.shape[1] != rank:
        grid = torch.stack([grid[..., k] / grid[..., rank] for k in range(rank)], -1)
    return grid_sample(input, grid, options)


def deformable_attention(
    value: Tensor,
    spatial_shapes: Sequence[int],
    sampling_locations: Tensor,
    attention_weights: Tensor,
    points_per_level: Optional[Sequence[int]],
) -> Tensor:
    """A GridSample for each level, whose batch is all heads of all items."""
    lengths, points = spatial_shapes, points_per_level
    locations, weights = sampling_locations, attention_weights
    if points is None:
        points = [locations.shape[4]] * int(locations.shape[3])
        locations, weights = locations.flatten(3, 4), weights.flatten(3, 4)
    rank = len(lengths) // len(points)
    shapes = [lengths[first : first + rank] for first in range(0, len(lengths), rank)]
    images = as_floats(value).permute(0, 2, 3, 1).flatten(0, 1)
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
        samples = _stock_sample(image, grid if rank == 2 else grid[:, :, None], 0, 0, False)
        terms.append((samples.flatten(3) * weight[:, None]).sum(3))
    total: Tensor = sum(terms[1:], terms[0])
    return total.reshape(value.shape[0], -1, total.shape[2]).transpose(1, 2).to(value.dtype)
