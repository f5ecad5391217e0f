"""The CPU kernels on real threads, under ThreadSanitizer. The scatter has no atomics."""

import random

import pytest
import torch

from tests.native.properties import check_case, check_resize, check_resize_argmax
from tests.support import reference
from tests.support.antialias_cases import large_shrink_case
from tests.support.attention_cases import attention_case, crowded_attention
from tests.support.byte_cases import stocks_bytes
from tests.support.cases import (
    FLOATS,
    assert_matches,
    fortran_volume,
    grid_case,
    long_slanted_lines,
    many_small_items,
    random_case,
    random_labels,
    wide_planes,
)
from tests.support.driver import Driver, poisoned, under_thread_sanitizer
from tests.support.hard_cases import scattered_sums, sparse_half_gradient, turned_picture

# One worker runs them all, so that they are built once.
pytestmark = pytest.mark.xdist_group("races")


@pytest.fixture(scope="module")
def programs():
    return under_thread_sanitizer()


def few_large_items(seed):
    """Threads must divide each item of the gradient between them."""
    return random_case(
        seed, 600_000, (1, 1, 2, 3), modes=["nearest", "bilinear"] * 2 + ["bicubic"], dtypes=FLOATS
    )


@pytest.mark.parametrize(
    ("draw", "count"),
    [
        (few_large_items, 40),
        (many_small_items, 10),
        (wide_planes, 6),
        (long_slanted_lines, 2),
        (fortran_volume, 6),
        (large_shrink_case, 3),
        (scattered_sums, 12),
        (sparse_half_gradient, 4),
        (turned_picture, 6),
    ],
)
def test_sampling(programs, draw, count):
    for seed in range(count):
        threads, case = random.Random(seed).randint(2, 7), draw(seed)
        driver = Driver(programs / "cpu_driver", "portable", processors=threads)
        case.check([driver.sample(case), *driver.gradients(case)])


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_resize(programs, mode, channels_last):
    driver = Driver(programs / "cpu_driver", "portable", processors=3)
    input, arguments = torch.randn(1, 9, 50, 61), ([91, 111], mode, "half_pixel", "floor")
    output = driver.resize(input, *arguments, channels_last)
    assert_matches(output, reference.resize(input, *arguments))
    adjoint = driver.resize(output, input.shape[2:], *arguments[1:], channels_last, adjoint=True)
    torch.testing.assert_close((adjoint * input).sum(), output.square().sum(), rtol=1e-5, atol=0)


def test_resize_bytes(programs):
    driver = Driver(programs / "cpu_driver", "portable", processors=3)
    image = torch.randint(256, (2, 3, 250, 301), dtype=torch.uint8)
    options = {"size": (133, 411), "mode": "bicubic", "antialias": True, "align_corners": False}
    actual = driver.resize_bytes(image, **options, channels_last=False)
    assert torch.equal(actual, stocks_bytes(image, **options))


def test_labels_argmax_and_the_prefilter(programs):
    driver = Driver(programs / "cpu_driver", "portable", processors=3)
    size, rest = [91, 111], ("half_pixel", "floor")
    check_resize(driver, random_labels((1, 2, 50, 61), torch.uint8), (size, "label", *rest), False)
    for channels_last in (False, True):
        check_resize_argmax(
            driver, torch.randn(2, 5, 50, 61), (size, "bilinear", *rest), channels_last
        )
    for dtype, mode in ((torch.float32, "bspline3"), (torch.uint8, "label")):
        case = grid_case(0, (1, 2, 150, 170), 150 * torch.rand(1, 9000, 2), dtype, [mode])
        case.options["prefilter"] = True
        check_case(driver, case)


@pytest.mark.parametrize("threads", [2, 7])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_attention(programs, dtype, threads):
    driver = Driver(programs / "cpu_driver", "portable", processors=threads)
    sparse = attention_case([[40, 50], [9, 9]], [4, 4], 1, 40, 3, 43, dtype)
    for case in (sparse, crowded_attention(dtype), crowded_attention(dtype, heads=4)):
        case.check(driver.attention(case))


def test_affine_grid(programs):
    driver = Driver(programs / "cpu_driver", "portable", processors=3)
    theta, grid = torch.randn(1, 2, 3), poisoned((1, 150, 201, 2), torch.float32)
    driver.affine_grid(theta, grid, False)
    assert_matches(grid, reference.matrix_grid(theta, (150, 201)))
    adjoint = poisoned(theta.shape, theta.dtype)
    driver.affine_grid(adjoint, grid, False, adjoint=True)
    torch.testing.assert_close((adjoint * theta).sum(), grid.square().sum(), rtol=1e-5, atol=0)


def test_a_planted_race_is_caught(programs):
    case = grid_case(0, (1, 1, 300, 300), 300 * torch.rand(1, 30_000, 2), torch.float32)
    driver = Driver(programs / "cpu_driver", "portable", processors=2)
    driver.sample(case)
    one_element = torch.zeros(1).expand(case.grad.shape)  # which every thread then writes
    with pytest.raises(AssertionError, match="data race"):
        driver.sample(case, output=one_element)
