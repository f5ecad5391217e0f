"""The CPU kernels, and the CUDA kernels on the host, under AddressSanitizer and UBSan."""

import random
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from driver import Driver, build, poisoned
from hypothesis import settings

import gridwarp
import reference
from cases import (
    FLOATS,
    MODES,
    Case,
    assert_matches,
    enlargement,
    grid_case,
    in_layout,
    long_slanted_lines,
    many_small_items,
    random_case,
    random_resize,
    resize_adjoint,
    small_patches,
    wide_planes,
)

# One worker runs them all, so that they are built once.
pytestmark = pytest.mark.xdist_group("native")
CPU_SOURCES = Path(__file__).parents[2] / "csrc" / "cpu"
BACK_ENDS = [*gridwarp.available_instruction_sets(), "cuda"]


@pytest.fixture(scope="module")
def programs():
    return build("native")


def random_driver(programs, back_end, seed):
    rng = random.Random(seed + 1)
    if back_end != "cuda":
        return Driver(programs / "cpu_driver", back_end, processors=rng.randint(1, 6))
    variant = rng.choice(["auto", "auto", "scalar", "vector", "vector", "wide"])
    return Driver(
        programs / "cuda_driver",
        variant,
        rng.choice([0, 0, 1, 3]),
        rng.choice([1, 132]),
        rng.random() < 0.3,
        seed,
    )


def check_case(driver, case):
    case.check([driver.sample(case), *driver.gradients(case)])


def sampling(driver, seed):
    on_cuda = driver.program.name == "cuda_driver"
    check_case(driver, random_case(seed, budget=8_000 if on_cuda else 150_000))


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
    case.input, case.coords = case.input[:1, :1].double(), case.coords.double()
    case.grad = case.grad[: case.coords.shape[0], :1]
    case.options.update(fill=1.5 * ("constant" in case.options["padding_mode"]))
    coords = case.coords.clone().requires_grad_()
    output = getattr(reference, case.function)(case.input, coords, **case.options)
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
    channels_last = seed % 2 == 1
    input, arguments = random_resize(seed)
    output = driver.resize(input, *arguments, channels_last)
    assert_matches(output, reference.resize(input, *arguments))
    adjoint = driver.resize(output, input.shape[2:], *arguments[1:], channels_last, adjoint=True)
    expected = resize_adjoint(input, arguments, output)
    if input.is_floating_point():
        assert_matches(adjoint, expected, slack=16 + 4 * output[0, 0].numel() ** 0.5)
    else:
        assert torch.equal(adjoint, expected.long().to(input.dtype))


def drawn_by(draw):
    return lambda driver, seed: check_case(driver, draw(seed))


# Each check, with its number of seeds. The CUDA shim is too slow for large calls.
PROPERTIES = {
    "sampling": (sampling, 240),
    "non_finite_data": (non_finite_data, 40),
    "derivative_primitive": (derivative_primitive, 40),
    "resize": (resize, 100),
}
CPU_PROPERTIES = {
    **PROPERTIES,
    "many_small_items": (drawn_by(many_small_items), 80),
    "wide_planes": (drawn_by(wide_planes), 20),
    "long_slanted_lines": (drawn_by(long_slanted_lines), 4),
    "small_patches": (drawn_by(small_patches), 2),
    "enlargement": (drawn_by(enlargement), 12),
    "huge_planes": (rows_two_to_the_31_elements_apart, 2),
}


@cache
def check_property(programs, back_end, name):
    """Returns how often the calls took each path."""
    (check, count), paths = CPU_PROPERTIES[name], Counter()
    # GRIDWARP_TEST_EXAMPLES only adds seeds here, as fewer would miss some paths.
    for seed in range(max(count, count * settings.default.max_examples // 400)):
        driver = random_driver(programs, back_end, seed)
        try:
            check(driver, seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {driver}") from error
        paths += driver.paths
    return paths


@pytest.mark.parametrize(
    ("back_end", "name"),
    [(b, name) for b in BACK_ENDS for name in (PROPERTIES if b == "cuda" else CPU_PROPERTIES)],
)
def test_random_calls_match_the_reference(programs, back_end, name):
    check_property(programs, back_end, name)


@pytest.mark.parametrize("back_end", gridwarp.available_instruction_sets())
def test_the_random_calls_take_every_cpu_path(programs, back_end):
    sources = "".join(path.read_text() for path in CPU_SOURCES.rglob("*.*"))
    marked = set(re.findall(r'GRIDWARP_PATH\("(.*?)"\)', sources))
    # A path that only one instruction set has begins with its name.
    expected = {name for name in marked if back_end == "avx2" or not name.startswith("avx2 ")}
    taken = sum((check_property(programs, back_end, name) for name in CPU_PROPERTIES), Counter())
    assert set(taken) == expected


def test_a_broken_precondition_is_an_assertion(programs):
    case = crowded_case()
    case.coords = case.coords.expand(2, -1, -1)
    with pytest.raises(AssertionError, match=r"Assertion `is_valid\(s\)"):
        Driver(programs / "cpu_driver", "portable").sample(case)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_dispatch_without_an_instance_is_an_error(programs, back_end):
    theta, grid = torch.zeros(1, 2, 3, dtype=torch.int32), poisoned((1, 2, 2, 2), torch.float32)
    with pytest.raises(AssertionError, match="no kernel was compiled for dtype"):
        random_driver(programs, back_end, 0).affine_grid(theta, grid, False)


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


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_affine_grid(programs, back_end, dtype):
    for size, align in [((1, 5), False), ((23, 29), True), ((3, 7, 13), False)]:
        check_affine_grid(random_driver(programs, back_end, 0), size, dtype, align)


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


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_deterministic_scatter_ignores_the_order_of_threads(programs, dtype):
    case, driver = crowded_case(dtype), Driver(programs / "cuda_driver", "auto")
    for deterministic in (False, True):
        first, second = (
            replace(driver, deterministic=deterministic, seed=seed).gradients(case)[0]
            for seed in (1, 2)
        )
        assert torch.equal(first, second) == deterministic


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_deterministic_scatter_keeps_range_and_non_finite_values(programs, dtype):
    case = crowded_case(dtype)
    scales = torch.tensor([1e-30, 1e-10, 1, 1e30, 1, 1, 1, 1], dtype=dtype).view(8, 1)
    case.grad = case.grad.abs() * scales
    case.grad[0, 4:7, 0] = torch.tensor([torch.inf, -torch.inf, torch.nan])
    (actual,) = Driver(programs / "cuda_driver", "auto", deterministic=True).gradients(case)
    expected = case.run(reference)[1].to(dtype)
    torch.testing.assert_close(
        actual, expected, rtol=8 * torch.finfo(dtype).eps, atol=0, equal_nan=True
    )


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("off_by_one", "heap-buffer-overflow"),
        ("missing_barrier", "not close"),
        ("partial_warp", "shuffle's mask"),
    ],
)
def test_planted_faults_are_caught(programs, fault, symptom):
    def check(program):
        driver, case = Driver(programs / program, "vector"), crowded_case()
        check_case(driver, case)
        check_affine_grid(driver, (3, 7))

    check("cuda_driver")
    with pytest.raises(AssertionError, match=symptom):
        check(fault)
