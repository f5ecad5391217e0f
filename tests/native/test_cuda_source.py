"""The CUDA source on the host, behind the shim, where the sanitizers find undefined behaviour."""

import pytest
import torch
import torch.nn.functional as F

from tests.native.properties import (
    antialiased,
    antialiased_hostile,
    check_seeds,
    line_kernel,
    line_pass,
    resize_argmax,
    resize_bytes,
    wide_resize,
)
from tests.support.attention_cases import random_attention
from tests.support.cases import FLOATS, STOCK_MODES, random_case, random_resize
from tests.support.driver import (
    Driver,
    poisoned,
    random_cuda_variant,
    under_address_sanitizer,
)

# With test_sanitized.py, which shares the build.
pytestmark = pytest.mark.xdist_group("native")


@pytest.fixture(scope="module")
def programs():
    return under_address_sanitizer()


def call_every_operator(driver, seed):
    """A report of a sanitizer fails the call."""
    case = random_case(seed, budget=8_000)
    driver.sample(case)
    driver.gradients(case)
    if seed % 3 == 0:
        input, arguments = random_resize(seed, [*STOCK_MODES, "label"])
        output = driver.resize(input, *arguments, channels_last=seed % 2 == 1)
        if input.is_floating_point() or arguments[1] == "nearest":
            driver.resize(output, input.shape[2:], *arguments[1:], seed % 2 == 1, adjoint=True)
    if seed % 4 == 0:
        driver.attention(random_attention(seed, 20_000))
    if seed % 5 == 0:
        line_pass(driver, seed, prefilters=False)  # whose results need barriers that work
        line_kernel(driver, seed // 5)
        resize_argmax(driver, seed)
        resize_bytes(driver, seed, 40)
        wide_resize(driver, seed)
        antialiased(driver, seed, 10_000)
        antialiased_hostile(driver, seed)
    if seed % 7 == 0:
        size, dtype = [(23, 29), (3, 7, 13)][seed % 2], FLOATS[seed // 2 % 4]
        theta = torch.randn(2, len(size), len(size) + 1).to(dtype)
        grid = poisoned((2, *size, len(size)), dtype)
        driver.affine_grid(theta, grid, True)
        driver.affine_grid(theta, grid, True, adjoint=True)


def test_random_calls_have_no_undefined_behaviour(programs):
    driver = Driver(programs / "cuda_driver", "auto")
    check_seeds(call_every_operator, 240, lambda seed: random_cuda_variant(driver, seed))


def test_a_planted_overflow_that_reads_no_wrong_memory_is_caught(programs):
    def run(first_output):
        options = {"mode": "bilinear", "padding_mode": "border", "align_corners": False}
        options |= {"fill": 0.0, "first_output": first_output}
        Driver(programs / "cuda_driver", "auto").line_pass(
            *torch.ones(2, 1, 4), 1, options, (0, 1, 0)
        )

    run(2**62)
    with pytest.raises(AssertionError, match="signed integer overflow"):
        run(2**63 - 1)


@pytest.mark.parametrize("adjoint", [False, True])
def test_a_line_of_several_segments(programs, adjoint):
    short, long = (torch.randn(1, 1, n, dtype=torch.float64) for n in (2**20 + 5, 2**21 + 10))
    expected = F.interpolate(long.requires_grad_(), short.shape[2:], mode="area")
    tensor, size = (short, long.shape[2:]) if adjoint else (long.detach(), short.shape[2:])
    actual = Driver(programs / "cuda_driver", "auto").resize(
        tensor, size, "area", "half_pixel", "floor", False, adjoint
    )
    torch.testing.assert_close(
        actual, torch.autograd.grad(expected, long, short)[0] if adjoint else expected
    )
