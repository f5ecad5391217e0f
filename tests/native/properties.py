"""Checks of a native driver against the reference. Most take the driver and a seed."""

import random
from collections import Counter
from dataclasses import replace

import torch
from hypothesis import settings
from scipy import ndimage

from tests.support import reference
from tests.support.antialias_cases import random_antialiased_case
from tests.support.attention_cases import random_attention
from tests.support.byte_cases import random_byte_resize, stocks_bytes
from tests.support.cases import (
    FLOATS,
    HOSTILE,
    INTEGERS,
    LAYOUTS,
    MODES,
    PADDINGS,
    SPLINES,
    STOCK_MODES,
    Case,
    assert_matches,
    grid_case,
    in_layout,
    prefilter_gain,
    random_case,
    random_data,
    random_resize,
    random_wide_resize,
    resize_adjoint,
)
from tests.support.driver import poisoned, sum_type


def check_seeds(check, count, make_driver):
    """Returns how often the calls took each path."""
    paths = Counter()
    # GRIDWARP_TEST_EXAMPLES only adds seeds here, as fewer would miss some paths.
    for seed in range(max(count, count * settings.default.max_examples // 400)):
        driver = make_driver(seed)
        try:
            check(driver, seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {driver}") from error
        paths += driver.paths
    return paths


def check_case(driver, case):
    case.check([driver.sample(case), *driver.gradients(case)])


def drawn_by(draw):
    return lambda driver, seed: check_case(driver, draw(seed))


def rows_two_to_the_31_elements_apart(driver, seed):
    torch.manual_seed(seed)
    case = grid_case(seed, (1, 3, 2, 9), 6 * torch.randn(1, 40, 2), torch.bfloat16, STOCK_MODES)
    case.input, driver.gap = in_layout(case.input, "channels_last"), 2**32
    check_case(driver, case)


def non_finite_data(driver, seed):
    case = random_case(seed, budget=8_000, modes=MODES[1:], dtypes=FLOATS)
    case.input = case.input.masked_fill(torch.rand(case.input.shape) < 0.05, torch.nan)
    case.wanted, case.options["prefilter"] = (False, False), False
    assert_matches(driver.sample(case), case.run(reference)[0])


def derivative_primitive(driver, seed):
    case = random_case(seed, budget=4_000, functions=["grid_sample", "warp_flow"], modes=MODES[1:])
    case.input, case.coords = case.input.double(), case.coords.double()
    check_derivative(driver, case)


def check_derivative(driver, case):
    case.input = case.input[:1, :1]
    case.grad = case.grad[: case.coords.shape[0], :1]
    case.options.update(fill=1.5 * bool(case.options["fill"]))
    coords = case.coords.clone().requires_grad_()
    output = getattr(reference, case.function)(case.input.double(), coords, **case.options)
    (slopes,) = torch.autograd.grad(output.sum(), coords)
    along_x = slopes.select(
        1 if case.function == "warp_flow" else -1, -(case.options["indexing"] == "ij")
    )
    actual = driver.sample(case, (1, 0, 0))
    assert_matches(
        actual[:, 0],
        along_x,
        slack=16 * case.gain * max(case.input.shape) * max(case.input.abs().max().item(), 1),
    )


def antialiased(driver, seed, budget=100_000):
    """The glue makes the gradient in theta, and sums half precision in float32."""
    case = random_antialiased_case(seed, budget)
    case.wanted = (case.input.dtype in FLOATS[:2], False)
    if seed % 8 == 0 and case.input.is_floating_point():
        case.input = case.input.masked_fill(torch.rand(case.input.shape) < 0.01, torch.nan)
        case.wanted = (False, False)
    check_case(driver, case)


def antialiased_slope(driver, seed, budget=30_000):
    """A shift along x changes the result by its slope, and a stretch also by the footprint's."""
    case = random_antialiased_case(seed, budget, [torch.float64])
    rank = case.input.dim() - 2
    case.coords, case.wanted = case.coords[:, :rank].double(), (False, True)
    x = rank - 1 if case.options["indexing"] == "ij" else 0
    gradient = case.run(reference)[1][:, x].sum(0)
    slopes = driver.sample(case, (1, 0, 0))
    torch.testing.assert_close((slopes * case.grad).sum(), gradient[rank])
    units = (case.options[name] for name in ("pixel_coords", "align_corners"))
    lattice = reference.matrix_grid(
        torch.eye(rank, rank + 1)[None].double(), slopes.shape[2:], *units
    )
    case.options["matrix_entry"] = 1
    stretching = slopes * lattice[0, ..., 0] + driver.sample(case, (1, 0, 0))
    torch.testing.assert_close((stretching * case.grad).sum(), gradient[x])


def antialiased_hostile(driver, seed):
    """No matrix makes it leave its tensors, and the padding keeps a flat image flat."""
    case, rng = random_antialiased_case(seed, 200, FLOATS[:2]), random.Random(seed)
    rank = case.input.dim() - 2
    # In a volume, a window at the cap has millions of taps.
    case.coords[0, rng.randrange(rank), rng.randrange(3) if rank == 2 else rank] = rng.choice(
        HOSTILE
    )
    case.input, case.wanted = torch.ones_like(case.input), (True, False)
    case.options.update(padding_mode=rng.choice(PADDINGS[1:4]), extent="all", fill=0.0)
    output = driver.sample(case)
    torch.testing.assert_close(output, torch.ones_like(output))
    assert driver.gradients(case)[0].isfinite().all()


def assert_rounds_half_away(actual, expected):
    if actual.is_floating_point():
        return assert_matches(actual, expected)
    assert_matches(actual, expected, torch.float64)
    is_half = (expected % 1 == 0.5) & (expected.abs() < 100) & (expected > 0)
    assert torch.equal(actual.double()[is_half], expected[is_half] + 0.5)


def as_scipy(driver, seed, draw=random_case, flips=False):
    """Linear into another dtype, and nearest, on an image that is never copied."""
    case, rng = draw(seed), random.Random(seed)
    mode, dtype = rng.choice(
        [
            ("nearest", case.input.dtype),
            *(("bilinear", t) for t in (FLOATS[0], rng.choice(FLOATS + INTEGERS))),
        ]
    )
    case.options.update(mode=mode, nearest_mode="round_prefer_ceil", align_corners=False)
    case.wanted = (False, False)
    if mode != "nearest":
        case.input = torch.empty_like(case.input).copy_(torch.randint(99, case.input.shape))
    flipped = [axis for axis in range(case.input.dim() - 2) if flips and rng.random() < 0.3]
    actual = driver.sample(case, as_scipy=True, dtype=dtype, flipped=flipped)
    read = case.input.double().flip([axis + 2 for axis in flipped])
    expected = replace(case, input=read).run(reference)[0]
    if mode == "nearest":
        return assert_matches(actual, expected)
    assert_rounds_half_away(actual, expected)


def scipys_arrays(driver, seed):
    """What only NumPy's arrays reach: 16-bit scans, bytes in the other order, and slabs."""
    case = random_case(seed, budget=8_000, modes=["bilinear"], dtypes=[torch.int16, torch.uint16])
    case.input, case.wanted = case.input.contiguous(), (False, False)
    expected = replace(case, input=case.input.double()).run(reference)[0]
    assert_matches(driver.sample(case, as_scipy=True, dtype=torch.float64), expected)
    swapped = replace(case, input=torch.from_numpy(case.input.numpy().byteswap()))
    swapped.options = case.options | {"converts_taps": True, "swaps_bytes": True}
    assert_matches(driver.sample(swapped, as_scipy=True, dtype=torch.float64), expected)

    options = {"mode": "bilinear", "padding_mode": PADDINGS[seed % 4], "align_corners": True}
    whole, slab = (poisoned((*case.input.shape[:-1], n), torch.float64) for n in (9, 4))
    options, dim, axis_map = options | {"fill": 0.0}, whole.dim() - 1, (0, 2.3, -4)
    driver.line_pass(case.input, whole, dim, options, axis_map)
    options |= {"first_output": 3, "skips_unread": True, "swaps_bytes": True}
    driver.line_pass(swapped.input, slab, dim, options, axis_map)
    assert torch.equal(slab, whole[..., 3:7])


def line_pass(driver, seed, prefilters=True):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    mode, padding = rng.choice([*MODES, *SPLINES]), rng.choice(PADDINGS)
    options = {"mode": mode, "padding_mode": padding, "align_corners": rng.random() < 0.5}
    options |= {"fill": 1.5 * (padding == "constant"), "nearest_mode": "round_prefer_ceil"}
    options["prefilter"] = mode in SPLINES and rng.random() < 0.7 and prefilters
    shape = [rng.choice([1, 2, 3, 9, 40]) for _ in range(2)]
    shape.insert(dim := rng.randrange(3), rng.choice([2, 3, 7, 35]))
    source_type, target_type = (rng.choice(FLOATS[:2] * 4 + FLOATS + INTEGERS) for _ in range(2))
    source = in_layout(random_data(shape, source_type), rng.choice(LAYOUTS))
    lines = source.double().movedim(dim, -1).clone().requires_grad_()
    if options["prefilter"] and rng.random() < 0.4:
        axis_map = None
        expected = reference.spline_filter(
            lines, mode, padding, options["align_corners"], options["fill"]
        )
    else:
        axis_map = (
            0.5,
            rng.choice([0.5, -1, rng.uniform(0.3, 3)]),
            rng.uniform(-20, 20) // 0.5 / 2,
        )
        steps = torch.arange(rng.choice([1, 6, 50]), dtype=torch.float64).view(1, -1, 1)
        positions = (steps + axis_map[0]) * axis_map[1] + axis_map[2]
        expected = reference.grid_sample(lines, positions, pixel_coords=True, **options)

    def check(source, expected, dtype, **choices):
        target = in_layout(poisoned(expected.shape, dtype), rng.choice(LAYOUTS[:-1]))
        driver.line_pass(source, target, dim, options, axis_map, **choices)
        precision = max(sum_type(source.dtype), sum_type(dtype), key=lambda t: t.itemsize)
        gain = prefilter_gain(mode, 1) if options["prefilter"] else 1
        size = max(source.double().abs().max().item(), 1) / max(expected.abs().max().item(), 1)
        assert_matches(target, expected, precision, 16 * gain * max(size, 1))

    check(source, expected.movedim(-1, dim), target_type, as_scipy=seed % 2 == 1)
    grad, options["fill"] = torch.randn(expected.shape).to(rng.choice(FLOATS)), 0.0
    (adjoint,) = torch.autograd.grad(expected, lines, grad.double())
    check(grad.movedim(-1, dim), adjoint.movedim(-1, dim), grad.dtype, adjoint=True)


def line_kernel(driver, seed):
    """A kernel of any width, also one longer than its line, under every padding."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    padding, length = PADDINGS[seed % len(PADDINGS)], rng.choice([1, 2, 7, 35])
    kernel = torch.randn(rng.choice([1, 3, 9, 75]), dtype=torch.float64)
    options = {"mode": "nearest", "padding_mode": padding, "align_corners": rng.random() < 0.5}
    options["fill"] = 1.5 * (padding == "constant")
    source = torch.randn(1, rng.choice([1, 5, 70]), length, dtype=rng.choice(FLOATS[:2]))
    lines = source.double().clone().requires_grad_()
    taps = torch.arange(length)[:, None] + torch.arange(len(kernel)) - len(kernel) // 2
    read = reference.grid_sample(
        lines, taps[None, ..., None].double(), pixel_coords=True, **options
    )
    expected, grad = read @ kernel, torch.randn_like(source)
    (adjoint,) = torch.autograd.grad(expected, lines, grad.double())
    for is_adjoint, (given, wanted) in enumerate([(source, expected), (grad, adjoint)]):
        target = poisoned(source.shape, source.dtype)
        driver.line_pass(given, target, 2, options | {"kernel": kernel}, (0, 1, 0), is_adjoint)
        assert_matches(target, wanted, slack=16 + len(kernel))


def scipys_kernel(driver, seed):
    """Its sums have SciPy's bits, along any axis, and an integer is truncated."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    parity, dim, side = (1, -1)[seed % 2], rng.randrange(3), torch.rand(rng.choice([1, 4])).double()
    kernel = torch.cat([parity * side.flip(0), torch.tensor([0.3 * (parity > 0)]), side]) / 9
    dtype = rng.choice([torch.int16, torch.float32, torch.float64])
    source = (999 * torch.randn(rng.sample([3, 9, 41], 3))).to(dtype)
    options = {"mode": "nearest", "padding_mode": "reflection", "align_corners": False, "fill": 0.0}
    options |= {"kernel": kernel, "parity": parity}
    target = poisoned(source.shape, dtype)
    driver.line_pass(source, target, dim, options, (0, 1, 0), as_scipy=True)
    assert torch.equal(target, torch.from_numpy(ndimage.correlate1d(source.numpy(), kernel, dim)))


def resize(driver, seed):
    input, arguments = random_resize(seed, [*STOCK_MODES, "label"])
    check_resize(driver, input, arguments, channels_last=seed % 2 == 1)


def wide_resize(driver, seed):
    input, arguments, options = random_wide_resize(seed)
    check_resize(driver, input, arguments, seed % 2 == 1, **options)


def halved_planes(driver, seed):
    planes = torch.randn(2, 3, 10, 2 * (8 + 5 * seed))
    size = [n // 2 for n in planes.shape[2:]]
    check_resize(driver, planes, (size, ("box", "area")[seed % 2], "half_pixel", "floor"), False)


def few_lines(driver, seed):
    """Of several segments, and shrunk so much that a mean has a long window."""
    mode = (*STOCK_MODES, "area")[seed % 4]
    length, size = [(4500, 37), (2300, 2600), (2600, 2300), (3, 200)][seed // 4]
    check_resize(driver, torch.randn(1, 2, length), ([size], mode, "half_pixel", "floor"), False)


def check_resize_argmax(driver, input, arguments, channels_last):
    """Small whole numbers tie, and a crop has dense lines with gaps between them."""
    input = (2 * input.double()).round().masked_fill(input > 2.5, torch.nan).to(input.dtype)
    wider = torch.cat([input, input], -1)
    crop = in_layout(wider, LAYOUTS[channels_last])[..., : input.shape[-1]]
    expected = driver.resize(input, *arguments, channels_last).argmax(1)
    assert torch.equal(
        driver.resize_argmax(crop, *arguments, channels_last=channels_last), expected
    )


def resize_argmax(driver, seed):
    input, arguments = random_resize(seed, STOCK_MODES)
    input = input if input.is_floating_point() else torch.randn(input.shape)
    check_resize_argmax(driver, input, arguments, seed % 2 == 1)


def resize_bytes(driver, seed, longest=300):
    image, options = random_byte_resize(seed, longest, channels=[1, 3, 3, 4, 16])
    if image.stride(3) not in (1, image.shape[1]):
        image = image.clone(memory_format=torch.contiguous_format)
    actual = driver.resize_bytes(image, **options, channels_last=seed % 3 > 0)
    assert torch.equal(actual, stocks_bytes(image, **options))


def torchvision_warp(driver, seed):
    """On a lattice of its own, and with the edge blended twice."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    size, dtype = [rng.choice([1, 7, 90, 141]) for _ in "yx"], FLOATS[seed % 2]
    image = in_layout(torch.rand(2, rng.choice([1, 3, 9]), *size, dtype=dtype), rng.choice(LAYOUTS))
    ys, xs = (torch.linspace(-1.3, 1.1, n, dtype=dtype) for n in size)
    grid = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)[None]
    if seed % 3 == 0:
        coords = 0.1 * torch.randn(1, 2, *size, dtype=dtype)
        grid = grid + coords.movedim(1, -1)
    else:
        coords = (torch.eye(3) + 0.1 * torch.randn(1, 3, 3))[:, : 1 + seed % 3].to(dtype)
        grid = grid @ coords[0, :, :2].T + coords[0, :, 2]
        grid = grid if seed % 3 == 1 else grid[..., :2] / grid[..., 2:] - 1
    options = {"mode": "bilinear", "padding_mode": "constant", "fill": 0.7, "indexing": "xy"}
    options |= {"align_corners": False, "pixel_coords": False, "channels_last": False}
    options["lattice"] = torch.cat([xs, xs.new_zeros(8)]), ys
    function = "warp_flow" if seed % 3 == 0 else "warp_affine"
    actual = driver.sample(Case(function, image, coords, image, options, (False, False)))
    blend, share = (reference.grid_sample(x, grid) for x in (image, torch.ones_like(image)))
    assert_matches(actual, (blend - 0.7) * share + 0.7, slack=16 * max(size))


def check_resize(driver, input, arguments, channels_last, **options):
    output = driver.resize(input, *arguments, channels_last, **options)
    assert_matches(output, reference.resize(input, *arguments, **options))
    if not (input.is_floating_point() or arguments[1] == "nearest"):
        return
    adjoint = driver.resize(output, input.shape[2:], *arguments[1:], channels_last, True, **options)
    expected = resize_adjoint(input, arguments, output, **options)
    if input.is_floating_point():
        assert_matches(adjoint, expected, slack=16 + 4 * output[0, 0].numel() ** 0.5)
    else:
        assert torch.equal(adjoint, expected.long().to(input.dtype))


def check_affine_grid(driver, size, dtype=torch.float32, align=False):
    rank = len(size)
    theta = torch.randn(2, rank, rank + 1).to(dtype)
    wide = theta.double().requires_grad_()
    expected = reference.matrix_grid(wide, size, align_corners=align)
    grid, grad_theta = poisoned(expected.shape, dtype), poisoned(theta.shape, dtype)
    driver.affine_grid(theta, grid, align)
    assert_matches(grid, expected)
    driver.affine_grid(grad_theta, grid, align, adjoint=True)
    assert_matches(grad_theta, torch.autograd.grad(expected, wide, grid.double())[0])


def affine_grid(driver, seed):
    size = [(1, 5), (23, 29), (3, 7, 13), (7,)][seed % 4]
    check_affine_grid(driver, size, FLOATS[seed // 4 % 4], align=seed % 3 == 1)


def crowded_case(dtype=torch.float32):
    """Many terms for each pixel, on a plane that is no whole number of warps."""
    options = {
        "mode": "bilinear",
        "padding_mode": "border",
        "align_corners": False,
        "pixel_coords": False,
    }
    options |= {"indexing": "xy", "fill": 0.0, "cubic_coeff_a": -0.75, "channels_last": False}
    input, grad = torch.randn(1, 8, 5, 7, dtype=dtype), torch.randn(1, 8, 700, dtype=dtype)
    return Case("grid_sample", input, torch.rand(1, 700, 2) * 2 - 1, grad, options, (True, False))


def attention(driver, seed, **choices):
    case = random_attention(seed, **choices)
    case.check(driver.attention(case))
