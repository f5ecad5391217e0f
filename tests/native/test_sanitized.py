"""The CPU kernels, and the CUDA kernels on the host, under AddressSanitizer and UBSan."""

import os
import random
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from driver import Driver, poisoned
from hypothesis import given, note, settings
from hypothesis import strategies as st

import gridwarp
import reference
from cases import (
    FLOATS,
    Case,
    assert_matches,
    many_small_items,
    random_case,
    random_resize,
    resize_adjoint,
    wide_planes,
)

# One worker runs them all, so that they are built once.
pytestmark = pytest.mark.xdist_group("native")
HERE = Path(__file__).parent
BACK_ENDS = [*gridwarp.available_instruction_sets(), "cuda"]
seeds = st.integers(0, 2**31 - 1)


def examples(share):
    return settings(max_examples=max(round(settings.default.max_examples * share), 1))


@pytest.fixture(scope="module")
def programs():
    folder = HERE.parents[1] / "build" / "native"
    sets = "-DINSTRUCTION_SETS=" + ";".join(gridwarp.available_instruction_sets())
    subprocess.run(["cmake", "-GNinja", "-S", HERE, "-B", folder, sets], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(os.cpu_count())], check=True)
    return folder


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


@examples(0.5)
@pytest.mark.parametrize("back_end", BACK_ENDS)
@given(seeds)
def test_sampling(programs, back_end, seed):
    driver = random_driver(programs, back_end, seed)
    case = random_case(seed, budget=8_000 if back_end == "cuda" else 150_000)
    note(f"{driver} {case!r}")
    case.check([driver.sample(case), *driver.gradients(case)])


@pytest.mark.parametrize("back_end", gridwarp.available_instruction_sets())
@pytest.mark.parametrize(("draw", "count"), [(many_small_items, 80), (wide_planes, 12)])
def test_tiles_of_several_items_and_blocks_of_channels(programs, back_end, draw, count):
    for seed in range(count):
        driver, case = random_driver(programs, back_end, seed), draw(seed)
        case.check([driver.sample(case), *driver.gradients(case)])


@examples(0.1)
@pytest.mark.parametrize("back_end", BACK_ENDS)
@given(seeds)
def test_derivative_primitive(programs, back_end, seed):
    case = random_case(seed, budget=4_000)
    if case.function == "warp_affine" or case.options["mode"] == "nearest":
        return
    case.input, case.coords = case.input[:1, :1].double(), case.coords.double()
    case.grad = case.grad[: case.coords.shape[0], :1]
    case.options.update(fill=1.5 * ("constant" in case.options["padding_mode"]))
    coords = case.coords.clone().requires_grad_()
    output = getattr(reference, case.function)(case.input, coords, **case.options)
    (slopes,) = torch.autograd.grad(output.sum(), coords)
    along_x = slopes.select(
        1 if case.function == "warp_flow" else -1, -(case.options["indexing"] == "ij")
    )
    actual = random_driver(programs, back_end, seed).sample(case, (1, 0, 0))
    assert_matches(
        actual[:, 0],
        along_x,
        slack=16 * max(case.input.shape) * max(case.input.abs().max().item(), 1),
    )


@examples(0.15)
@pytest.mark.parametrize("back_end", BACK_ENDS)
@given(seeds, st.booleans())
def test_resize(programs, back_end, seed, channels_last):
    driver = random_driver(programs, back_end, seed)
    input, arguments = random_resize(seed)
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
        case.check([driver.sample(case), *driver.gradients(case)])
        check_affine_grid(driver, (3, 7))

    check("cuda_driver")
    with pytest.raises(AssertionError, match=symptom):
        check(fault)
