"""The oracle: the contract in plain float64 torch, differentiable by autograd.

Positions are first rounded as the contract says, in the coordinates' own precision, so that the
oracle and the kernels agree on which side of a pixel's edge a point lies.
"""

import itertools
import math

import torch

TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4, "bspline3": 4}


def own_precision(tensor):
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def rounded(formula, coords):
    """formula's value in the precision of `coords`, with the derivatives that it has in float64."""
    value = formula(own_precision(coords.detach())).double()
    exact = formula(coords.double())
    return value + torch.where(value.isfinite(), exact - exact.detach(), 0)


def lattice(size, like, pixel_coords=True, align_corners=False):
    """The coordinates of the output's points, one tensor per axis in tensor order."""
    axes = [torch.arange(n, dtype=like.dtype) for n in size]
    if not pixel_coords:
        spans = [max(n - 1, 1) if align_corners else n for n in size]
        axes = [(2 * i - (n - 1)) / span for i, n, span in zip(axes, size, spans, strict=True)]
    return list(torch.meshgrid(axes, indexing="ij"))


def matrix_grid(theta, size, pixel_coords=False, align_corners=False, indexing="xy"):
    rank = len(size)
    entries = theta.reshape(*theta.shape, *[1] * rank)
    rows = entries[:, :, rank]
    for axis, at in enumerate(lattice(size, theta, pixel_coords, align_corners)):
        rows = rows + entries[:, :, axis if indexing == "ij" else rank - 1 - axis] * at
    if theta.shape[1] > rank:
        rows = rows[:, :rank] / rows[:, rank:]
    return rows.movedim(1, -1)


def flow_grid(flow, indexing="xy"):
    axes = lattice(flow.shape[2:], flow)
    return flow.movedim(1, -1) + torch.stack(axes if indexing == "ij" else axes[::-1], -1)


def fold(p, n, padding, align_corners):
    if padding == "circular":
        return p.remainder(n)
    low, span = (0, n - 1) if align_corners else (-0.5, n)
    if span == 0:
        return p * 0
    p = p.fmod(2 * span)
    for _ in range(2):
        p = torch.where(p < low, 2 * low - p, p)
        p = torch.where(p > low + span, 2 * (low + span) - p, p)
    return p


def pad(p, n, padding, align_corners):
    if padding in ("reflection", "circular"):
        p = fold(p, n, padding, align_corners)
    if padding in ("border", "reflection"):
        p = torch.where((p > 0) & (p < n - 1), p, p.detach().clamp(0, n - 1))
    return p


def four_weights(mode, t, a):
    if mode == "bspline3":
        # The fourth difference of max(x, 0)^3 / 6, without the terms that are zero.
        def outer(x):
            return (2 - x) ** 3 / 6

        def inner(x):
            return outer(x) - 4 * (1 - x) ** 3 / 6

        return [outer(1 + t), inner(t), inner(1 - t), outer(2 - t)]

    def near(x):
        return (a + 2) * x**3 - (a + 3) * x**2 + 1

    def far(x):
        # Factored: the expanded form loses four bits to cancellation.
        return a * (x - 1) * (x - 2) ** 2

    return [far(1 + t), near(t), near(1 - t), far(2 - t)]


def axis_taps(p, n, mode, padding, align_corners, a):
    """A list of (index, weight). An index outside [0, n) is an outside tap."""
    taps, finite = TAPS[mode], p.isfinite()
    if padding in ("reflection", "circular"):
        period = n if padding == "circular" else max(2 * (n - 1 if align_corners else n), 1)
        p = torch.where(finite, p, 0).fmod(period)
    else:
        p = torch.where(p.isnan(), -math.inf, p).clamp(-9, n + 9)
    if taps == 1:
        index = pad(p, n, padding, align_corners).detach().round()
        return [(index.remainder(n) if padding == "circular" else index, 1 + 0 * p)]
    if taps == 2 and padding != "circular":
        p = pad(p, n, padding, align_corners)
    whole = p.detach().floor()
    t = p - whole
    if taps == 2:
        indices = [whole, whole + 1]
        if padding == "circular":
            indices = [index.remainder(n) for index in indices]
        return list(zip(indices, [1 - t, t], strict=True))
    indices = [pad(whole + k, n, padding, align_corners) for k in (-1, 0, 1, 2)]
    return list(zip(indices, four_weights(mode, t, a), strict=True))


def sample(
    input,
    coords,
    make_grid=lambda grid: grid,
    mode="bilinear",
    padding_mode="zeros",
    align_corners=False,
    pixel_coords=False,
    indexing="xy",
    fill=0.0,
    cubic_coeff_a=-0.75,
    channels_last=False,
    prefilter=False,
):
    """Samples at make_grid(coords), and returns float64 without rounding."""
    spatial = input.shape[2:]
    paddings = [padding_mode] * len(spatial) if isinstance(padding_mode, str) else padding_mode

    def pixels(coords):
        grid = make_grid(coords)
        grid = grid if indexing == "ij" else grid.flip(-1)
        n = torch.tensor(spatial, dtype=torch.float64)
        if pixel_coords:
            return grid
        if align_corners:
            return (grid + 1) * ((n - 1) / 2).to(grid.dtype)
        return (grid + 1) * (n / 2).to(grid.dtype) - 0.5

    position = rounded(pixels, coords)
    batch = position.shape[0] if input.shape[0] == 1 else input.shape[0]
    points = position.shape[1:-1]
    position = position.flatten(1, -2).unsqueeze(1).expand(batch, input.shape[1], -1, -1)
    image = input.double().flatten(2).expand(batch, -1, -1)
    fill = torch.tensor(fill, dtype=torch.float64).reshape(-1, 1)
    axes = [
        axis_taps(position[..., i], n, mode, paddings[i], align_corners, cubic_coeff_a)
        for i, n in enumerate(spatial)
    ]
    result = 0
    for tap in itertools.product(*axes):
        offset, inside, filled = 0, True, False
        for (index, _), n, padding in zip(tap, spatial, paddings, strict=True):
            within = (index >= 0) & (index < n)
            offset = offset * n + index.clamp(0, n - 1).long()
            inside = within & inside
            filled = (~within & (padding == "constant")) | filled
        weight = math.prod(weight for _, weight in tap)
        value = torch.where(inside, image.gather(2, offset), torch.where(filled, fill, 0))
        result = result + torch.where(inside | filled, weight, 0) * value
    return result.unflatten(2, points)


def warp_affine(input, theta, size=None, **options):
    shared = {k: options[k] for k in ("pixel_coords", "align_corners", "indexing") if k in options}
    size = input.shape[2:] if size is None else size
    return sample(input, theta, lambda theta: matrix_grid(theta, size, **shared), **options)


def warp_flow(input, flow, **options):
    indexing = options.get("indexing", "xy")
    return sample(input, flow, lambda flow: flow_grid(flow, indexing), pixel_coords=True, **options)


def grid_sample(input, grid, **options):
    return sample(input, grid, **options)


def resize_matrix(n, m, mode, coordinate_mode, nearest_mode, precision):
    """The (m, n) matrix that resizes one axis."""
    ends = coordinate_mode.startswith("align_corners") and m > 1
    scale = torch.tensor(n - ends, dtype=precision) / torch.tensor(m - ends, dtype=precision)
    j = torch.arange(m, dtype=precision)
    p = ((j + 0.5) * scale - 0.5 if coordinate_mode == "half_pixel" else j * scale).double()
    if mode == "nearest" and coordinate_mode == "align_corners" and ends:
        # One correctly rounded division finds every whole and half position.
        p = j.double() * (n - 1) / (m - 1)
    whole, t = p.floor(), p - p.floor()
    if mode == "nearest":
        up = {"floor": t > 1, "ceil": t > 0, "round_prefer_floor": t > 0.5}.get(
            nearest_mode, t >= 0.5
        )
        taps = [(whole + up, torch.ones_like(t))]
    elif mode == "bilinear":
        taps = [(whole, 1 - t), (whole + 1, t)]
    else:
        taps = [(whole + k - 1, weight) for k, weight in enumerate(four_weights(mode, t, -0.75))]
    matrix = torch.zeros(m, n, dtype=torch.float64)
    for index, weight in taps:
        matrix.scatter_add_(1, index.clamp(0, n - 1).long()[:, None], weight[:, None])
    return matrix


def resize(input, size, mode="nearest", coordinate_mode="asymmetric", nearest_mode="floor"):
    wide = input.dtype == torch.float64 and mode != "nearest"
    result = input.double()
    for n, m in zip(input.shape[2:], size, strict=True):
        matrix = resize_matrix(
            n, m, mode, coordinate_mode, nearest_mode, torch.float64 if wide else torch.float32
        )
        result = torch.tensordot(result, matrix, ([2], [1]))
    return result
