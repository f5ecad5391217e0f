"""Checks of a native driver against the reference. Most take the driver and a seed."""

from collections import Counter

import torch
from driver import poisoned
from hypothesis import settings

import reference
from cases import (
    FLOATS,
    MODES,
    Case,
    assert_matches,
    grid_case,
    in_layout,
    random_case,
    random_resize,
    resize_adjoint,
)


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
    case = grid_case(seed, (1, 3, 2, 9), 6 * torch.randn(1, 40, 2), torch.bfloat16)
    case.input, driver.gap = in_layout(case.input, "channels_last"), 2**32
    check_case(driver, case)


def non_finite_data(driver, seed):
    case = random_case(seed, budget=8_000, modes=MODES[1:], dtypes=FLOATS)
    case.input = case.input.masked_fill(torch.rand(case.input.shape) < 0.05, torch.nan)
    case.wanted = (False, False)
    assert_matches(driver.sample(case), case.run(reference)[0])


def derivative_primitive(driver, seed):
    case = random_case(seed, budget=4_000, functions=["grid_sample", "warp_flow"], modes=MODES[1:])
    case.input, case.coords = case.input.double(), case.coords.double()
    check_derivative(driver, case)


def check_derivative(driver, case):
    case.input = case.input[:1, :1]
    case.grad = case.grad[: case.coords.shape[0], :1]
    case.options.update(fill=1.5 * ("constant" in case.options["padding_mode"]))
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
        slack=16 * max(case.input.shape) * max(case.input.abs().max().item(), 1),
    )


def resize(driver, seed):
    check_resize(driver, *random_resize(seed), channels_last=seed % 2 == 1)


def check_resize(driver, input, arguments, channels_last):
    output = driver.resize(input, *arguments, channels_last)
    assert_matches(output, reference.resize(input, *arguments))
    adjoint = driver.resize(output, input.shape[2:], *arguments[1:], channels_last, adjoint=True)
    expected = resize_adjoint(input, arguments, output)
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
