"""The oracle: the contract in plain float64 torch, differentiable by autograd.

Positions are first rounded as the contract says, in the coordinates' own precision, so that the
oracle and the kernels agree on which side of a pixel's edge a point lies.
"""

import itertools
import math

import torch

SPLINES = {f"bspline{order}": order + 1 for order in range(2, 6)}
TAPS = {"nearest": 1, "bilinear": 2, "label": 2, "bicubic": 4, "lanczos": 6, **SPLINES}
MARGIN = 12
# Whether each turns at the centres of the outer pixels, without align_corners and with it.
MIRRORS = {"reflection": (False, True)}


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
    low, span = (0, n - 1) if MIRRORS[padding][align_corners] else (-0.5, n)
    if span == 0:
        return p * 0
    p = p.fmod(2 * span)
    for _ in range(2):
        p = torch.where(p < low, 2 * low - p, p)
        p = torch.where(p > low + span, 2 * (low + span) - p, p)
    return p


def pad(p, n, padding, align_corners):
    if not has_margin(padding):
        p = fold(p, n, padding, align_corners)
    if padding in ("border", *MIRRORS):
        p = torch.where((p > 0) & (p < n - 1), p, p.detach().clamp(0, n - 1))
    return p


def spline_weights(taps, t):
    """Each is the taps-th difference of max(x, 0)^degree / degree!, from its nearer end."""
    degree = taps - 1
    past_knot = t + 0.5 * (taps % 2)

    def piece(number, x):
        terms = (
            (-1) ** j * math.comb(taps, j) * (x + number - j) ** degree for j in range(number + 1)
        )
        return sum(terms) / math.factorial(degree)

    return [
        piece(k, 1 - past_knot) if k < taps / 2 else piece(degree - k, past_knot)
        for k in range(taps)
    ]


def sinc(x):
    """The derivatives of torch.sinc lose their digits near zero."""
    near, angle = x.abs() < 0.25, math.pi * x
    series = sum((-angle * angle) ** k / float(math.factorial(2 * k + 1)) for k in range(1, 10))
    return torch.where(near, 1 + series, angle.sin() / torch.where(near, 1, angle))


# The weight at a signed distance within the filter's reach.
KERNELS = {"lanczos": lambda x: sinc(x) * sinc(x / 3)}


def wide_taps(mode, p, a):
    """A list of (index, weight), before any padding."""
    taps = TAPS[mode]
    whole = (p.detach() + 0.5 * (taps % 2)).floor()
    if mode in SPLINES:
        weights = spline_weights(taps, p - whole)
    elif mode == "bicubic":
        weights = cubic_weights(p - whole, a)
    else:
        weights = [KERNELS[mode](p - whole - k + (taps - 1) // 2) for k in range(taps)]
        weights = [weight / sum(weights) for weight in weights]
    return [(whole + k - (taps - 1) // 2, weight) for k, weight in enumerate(weights)]


def prefilter_matrix(n, mode, padding, align_corners):
    """From n pixels to their coefficients, by a dense solve. The axis must repeat."""
    system = torch.zeros(n, n, dtype=torch.float64)
    for index, weight in wide_taps(mode, torch.arange(n, dtype=torch.float64), 0):
        index = pad(index, n, padding, align_corners)
        system.scatter_add_(1, index.long()[:, None], weight[:, None])
    return system.inverse()


def has_margin(padding):
    return padding not in ("circular", *MIRRORS)


def spline_filter(input, mode="bspline3", padding_mode="reflection", align_corners=False, fill=0.0):
    """With a margin on each axis that does not repeat."""
    spatial = input.shape[2:]
    paddings = [padding_mode] * len(spatial) if isinstance(padding_mode, str) else padding_mode
    fill = torch.tensor(fill, dtype=torch.float64).view(-1, *[1] * len(spatial))
    result, filled = input.double(), torch.tensor(False)
    for dim, (n, padding) in enumerate(zip(spatial, paddings, strict=True), 2):
        if has_margin(padding):
            index = torch.arange(-MARGIN, n + MARGIN)
            outside = ((index < 0) | (index >= n)).view(-1, *[1] * (input.dim() - 1 - dim))
            result = result.index_select(dim, index.clamp(0, n - 1))
            result = result.masked_fill(outside & (padding != "border"), 0)
            filled = filled | (outside & (padding == "constant"))
    result = torch.where(filled, fill, result)
    for padding in paddings:
        repeats = (
            ("reflection", padding != "border") if has_margin(padding) else (padding, align_corners)
        )
        matrix = prefilter_matrix(result.shape[2], mode, *repeats)
        result = torch.tensordot(result, matrix, ([2], [1]))
    return result


def cubic_weights(t, a):
    def near(x):
        return (a + 2) * x**3 - (a + 3) * x**2 + 1

    def far(x):
        # Factored: the expanded form loses four bits to cancellation.
        return a * (x - 1) * (x - 2) ** 2

    return [far(1 + t), near(t), near(1 - t), far(2 - t)]


def axis_taps(p, n, mode, padding, align_corners, a, nearest_mode):
    """A list of (index, weight). An index outside [0, n) is an outside tap."""
    taps, finite = TAPS[mode], p.isfinite()
    if not has_margin(padding):
        period = n if padding == "circular" else max(2 * (n - MIRRORS[padding][align_corners]), 1)
        p = torch.where(finite, p, 0).fmod(period)
    else:
        p = torch.where(p.isnan(), -math.inf, p).clamp(-9, n + 9)
    if taps == 1:
        index = pad(p, n, padding, align_corners).detach()
        index = index.round() if nearest_mode == "round_half_even" else (index + 0.5).floor()
        return [(index.remainder(n) if padding == "circular" else index, 1 + 0 * p)]
    if taps > 2:
        return [(pad(index, n, padding, align_corners), w) for index, w in wide_taps(mode, p, a)]
    if padding != "circular":
        p = pad(p, n, padding, align_corners)
    whole = p.detach().floor()
    indices = [whole, whole + 1]
    if padding == "circular":
        indices = [index.remainder(n) for index in indices]
    return list(zip(indices, [1 - (p - whole), p - whole], strict=True))


def vote(labels, axis_weights):
    """`labels` has the taps first, in the order of itertools.product over `axis_weights`."""
    weights = [math.prod(tap) for tap in itertools.product(*axis_weights)]
    totals = sum(weight * (labels == label) for weight, label in zip(weights, labels, strict=True))
    tied = totals == totals.amax(0)
    nearest = 0
    for lower, upper in axis_weights:
        nearest = 2 * nearest + (upper >= lower).long()
    nearest = nearest.expand_as(labels[:1])
    lowest = torch.where(tied, labels, math.inf).amin(0)
    return torch.where(tied.gather(0, nearest)[0], labels.gather(0, nearest)[0], lowest)


def in_pixels(grid, spatial, pixel_coords, align_corners, indexing):
    """With its components in the tensor's order."""
    grid = grid if indexing == "ij" else grid.flip(-1)
    n = torch.tensor(spatial, dtype=torch.float64)
    if pixel_coords:
        return grid
    if align_corners:
        return (grid + 1) * ((n - 1) / 2).to(grid.dtype)
    return (grid + 1) * (n / 2).to(grid.dtype) - 0.5


def within_extent(position, spatial, extent):
    rim = 0.5 * (extent == "edges")
    last = torch.tensor(spatial) - 1 + rim
    exists = (position >= -rim) & ((position < last) if rim else (position <= last))
    return exists.all(-1) | (extent == "all")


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
    prefilter=True,
    nearest_mode="round_half_even",
    extent="all",
):
    """Samples at make_grid(coords), and returns float64 without rounding."""
    spatial = input.shape[2:]
    paddings = [padding_mode] * len(spatial) if isinstance(padding_mode, str) else padding_mode

    def pixels(coords):
        return in_pixels(make_grid(coords), spatial, pixel_coords, align_corners, indexing)

    position = rounded(pixels, coords)
    batch = position.shape[0] if input.shape[0] == 1 else input.shape[0]
    points = position.shape[1:-1]
    position = position.flatten(1, -2).unsqueeze(1).expand(batch, input.shape[1], -1, -1)
    exists = within_extent(position, spatial, extent)
    position = torch.where(exists[..., None], position, 0)
    if mode == "label":
        info = torch.iinfo(input.dtype)
        fill = (
            torch.tensor(fill, dtype=torch.float64)
            .round()
            .clamp(info.min, float(info.max))
            .tolist()
        )
    if prefilter and mode in SPLINES:
        input = spline_filter(input, mode, paddings, align_corners, fill)
        position = position + MARGIN * torch.tensor([has_margin(p) for p in paddings])
        spatial = input.shape[2:]
    image = input.double().flatten(2).expand(batch, -1, -1)
    fill = torch.tensor(fill, dtype=torch.float64).reshape(-1, 1)
    axes = [
        axis_taps(
            position[..., i], n, mode, paddings[i], align_corners, cubic_coeff_a, nearest_mode
        )
        for i, n in enumerate(spatial)
    ]
    result, labels = 0, []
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
        labels += [value] if mode == "label" else []
    if labels:
        result = vote(torch.stack(labels), [[weight for _, weight in axis] for axis in axes])
    return torch.where(exists, result, fill).unflatten(2, points)


def for_long_axes(coords, *lengths):
    """float32 would place a flow's or a matrix's points too coarsely there."""
    return coords.double() if max(lengths) > 8192 else coords


def warp_affine(input, theta, size=None, **options):
    shared = {k: options[k] for k in ("pixel_coords", "align_corners", "indexing") if k in options}
    size = input.shape[2:] if size is None else size
    theta = for_long_axes(theta, *input.shape[2:], *size)
    return sample(input, theta, lambda theta: matrix_grid(theta, size, **shared), **options)


def warp_flow(input, flow, **options):
    indexing, flow = options.get("indexing", "xy"), for_long_axes(flow, *input.shape[2:])
    return sample(input, flow, lambda flow: flow_grid(flow, indexing), pixel_coords=True, **options)


def grid_sample(input, grid, **options):
    return sample(input, grid, **options)


def resize_positions(n, m, coordinate_mode, precision):
    ends = coordinate_mode.startswith("align_corners") and m > 1
    scale = torch.tensor(n - ends, dtype=precision) / torch.tensor(m - ends, dtype=precision)
    j = torch.arange(m, dtype=precision)
    return ((j + 0.5) * scale - 0.5 if coordinate_mode == "half_pixel" else j * scale).double()


def profile(mode, x, a):
    """The filter's weight at a distance."""
    if mode == "bilinear":
        return torch.where((x > -1) & (x <= 1), torch.where(x > 0, 1 - x, 1 + x), 0)
    if mode in KERNELS:
        return torch.where(x.abs() < TAPS[mode] / 2, KERNELS[mode](x), 0)
    x = x.abs()
    far, near = cubic_weights(x - 1, a)[0], cubic_weights(x, a)[1]
    return torch.where(x < 1, near, torch.where(x < 2, far, 0))


def mean_matrix(n, m, mode):
    i, j = torch.arange(n), torch.arange(m)[:, None]
    overlaps = (torch.minimum((i + 1) * m, (j + 1) * n) - torch.maximum(i * m, j * n)).clamp(min=0)
    weights = (overlaps if mode == "box" else overlaps > 0).double()
    return weights / weights.sum(1, keepdim=True)


def resize_matrix(
    n,
    m,
    mode,
    coordinate_mode,
    nearest_mode,
    prefilter,
    dtype,
    antialias=False,
    cubic_coeff_a=-0.75,
):
    """The (m, n) matrix that resizes one axis of data of this dtype."""
    wide = ((dtype != torch.float32 and dtype.itemsize >= 4) or n > 8192) and mode != "nearest"
    p = resize_positions(n, m, coordinate_mode, torch.float64 if wide else torch.float32)
    if mode in ("area", "box"):
        return mean_matrix(n, m, mode)
    if antialias:
        weights = profile(mode, (torch.arange(n) - p[:, None]) / max(n / m, 1), cubic_coeff_a)
        return weights / weights.sum(1, keepdim=True)
    coefficients = torch.eye(n, dtype=torch.float64)
    if prefilter and mode in SPLINES:
        coefficients = spline_filter(coefficients[None], mode, "border")[0].T
        p, n = p + MARGIN, n + 2 * MARGIN
    if mode == "nearest" and coordinate_mode == "align_corners" and m > 1:
        # One correctly rounded division finds every whole and half position.
        p = torch.arange(m, dtype=torch.float64) * (n - 1) / (m - 1)
    whole, t = p.floor(), p - p.floor()
    if mode == "nearest":
        up = {"floor": t > 1, "ceil": t > 0, "round_prefer_floor": t > 0.5}.get(
            nearest_mode, t >= 0.5
        )
        taps = [(whole + up, torch.ones_like(t))]
    elif mode == "bilinear":
        taps = [(whole, 1 - t), (whole + 1, t)]
    else:
        taps = wide_taps(mode, p, cubic_coeff_a)
    matrix = torch.zeros(m, n, dtype=torch.float64)
    for index, weight in taps:
        matrix.scatter_add_(1, index.clamp(0, n - 1).long()[:, None], weight[:, None])
    return matrix @ coefficients


def resize_labels(input, size, coordinate_mode):
    labels, axis_weights = input.double()[None], []
    for dim, (n, m) in enumerate(zip(input.shape[2:], size, strict=True), 3):
        p = resize_positions(n, m, coordinate_mode, torch.float64)
        taps = [labels.index_select(dim, (p.floor() + k).clamp(0, n - 1).long()) for k in (0, 1)]
        labels = torch.stack(taps, 1).flatten(0, 1)
        # SciPy takes the last weight to be what the others leave.
        lower = 1 - (p - p.floor()).view(-1, *[1] * (input.dim() - dim))
        axis_weights.append([lower, 1 - lower])
    return vote(labels, axis_weights)


def resize(
    input,
    size,
    mode="nearest",
    coordinate_mode=None,
    nearest_mode="floor",
    prefilter=True,
    **options,
):
    coordinate_mode = coordinate_mode or ("asymmetric" if mode == "nearest" else "half_pixel")
    if mode == "label":
        return resize_labels(input, size, coordinate_mode)
    result = input.double()
    for n, m in zip(input.shape[2:], size, strict=True):
        matrix = resize_matrix(
            n, m, mode, coordinate_mode, nearest_mode, prefilter, input.dtype, **options
        )
        result = torch.tensordot(result, matrix, ([2], [1]))
    return result


def deformable_attention(value, shapes, locations, weights, points):
    """Positions are rounded in the dtype of `locations`."""
    batch, _, heads, channels = value.shape
    total = 0
    for shape, pixels, own_locations, own_weights in zip(
        shapes,
        value.double().split([math.prod(shape) for shape in shapes], 1),
        locations.split(points, 3),
        weights.double().split(points, 3),
        strict=True,
    ):
        image = pixels.permute(0, 2, 3, 1).reshape(batch * heads, channels, *shape)
        grid = own_locations.transpose(1, 2).flatten(0, 1)
        lengths = torch.tensor(shape[::-1])
        samples = sample(image, grid, lambda at, n=lengths: at * n - 0.5, pixel_coords=True)
        terms = samples.unflatten(0, (batch, heads)) * own_weights.transpose(1, 2).unsqueeze(2)
        total = total + terms.sum(4)
    return total.flatten(1, 2).transpose(1, 2)
