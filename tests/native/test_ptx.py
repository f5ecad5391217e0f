"""The CUDA kernels as nvcc compiled them, in the interpreter of tests/native/ptx."""

import itertools
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import cache, partial

import pytest
import torch
import torch.nn.functional as F

import gridwarp
from tests.native import properties
from tests.native.properties import (
    check_affine_grid,
    check_case,
    check_resize,
    check_seeds,
    crowded_case,
)
from tests.support import reference
from tests.support.attention_cases import crowded_attention, random_attention
from tests.support.cases import (
    FLOATS,
    INTEGERS,
    MODES,
    SPLINES,
    STOCK_MODES,
    grid_case,
    in_layout,
    interior_and_edges,
    random_case,
    random_data,
    random_labels,
)
from tests.support.cuda_build import needs_ptx, ptx_driver, ptx_files
from tests.support.driver import poisoned, random_cuda_variant

# One worker runs them all, so that the driver is built once.
pytestmark = [needs_ptx, pytest.mark.xdist_group("ptx")]

# One call for each of these reaches every instance of a kernel.
ELEMENTS = [*FLOATS, torch.uint8, torch.int16, torch.uint16, torch.int32, torch.int64]
INSTANCES = list(itertools.product(ELEMENTS, ["scalar", "vector", "wide"], [1, 2, 3], STOCK_MODES))
SPLINE_TYPES = [(torch.float32, "scalar"), (torch.float32, "wide"), (torch.float64, "scalar")]
SAMPLING_INSTANCES = [
    *INSTANCES,
    *((*kind, rank, mode) for kind in SPLINE_TYPES for rank in (1, 2, 3) for mode in MODES[3:]),
    *((dtype, "scalar", 1 + i % 3, "label") for i, dtype in enumerate(INTEGERS)),
]


def sampling_instance(driver, seed):
    dtype, driver.variant, rank, mode = SAMPLING_INSTANCES[seed % len(SAMPLING_INSTANCES)]
    # Wide nearest has a kernel for vectors too.
    vectors = driver.variant == "vector" or (driver.variant, dtype) == ("wide", torch.bfloat16)
    widths = [16 // dtype.itemsize * (1 + seed % 2)] if vectors else [1, 3, 5]
    case = interior_and_edges(
        seed, batches=[1], widths=widths, ranks=[rank], modes=[mode], dtypes=[dtype]
    )
    if driver.variant != "wide" and case.coords.dtype == torch.float64:
        case.coords = case.coords.float()
    if vectors:
        case.input = in_layout(case.input, "channels_last")
        case.options.update(channels_last=True, **{"fill": 0.0} if mode == "nearest" else {})
    case.wanted = (dtype.is_floating_point,) * 2
    case.options["prefilter"] = rank < 3
    for driver.deterministic in (False, True)[: 1 + (dtype in FLOATS[:2])]:
        check_case(driver, case)


def derivative_in_float(driver, seed):
    case = interior_and_edges(seed, modes=MODES[1:], dtypes=[torch.float32])
    case.coords = case.coords.float()
    properties.check_derivative(driver, case)


def same_bits_in_every_layout(driver, seed):
    """The variants have other points in a warp, and so take the interior's path for other ones."""
    case = interior_and_edges(seed, widths=[16], dtypes=[torch.float32])
    case.coords, case.input = case.coords.float(), in_layout(case.input, "channels_last")
    scalar, vector = (replace(driver, variant=v).sample(case) for v in ("scalar", "vector"))
    assert torch.equal(scalar, vector)


def resize_instance(driver, seed):
    dtype, driver.variant, rank, mode = INSTANCES[seed % len(INSTANCES)]
    if dtype.is_floating_point or mode == "nearest":
        torch.manual_seed(seed)
        input, vectors = random_data((2, 16, *[3, 2, 5][-rank:]), dtype), driver.variant != "scalar"
        arguments = ([2, 3, 7][-rank:], mode, "half_pixel", "floor")
        check_resize(driver, input, arguments, channels_last=vectors)
        check_resize(driver, input[:, :3], arguments, channels_last=False)
        if dtype.is_floating_point:
            properties.check_resize_argmax(driver, input[:, :5], arguments, channels_last=vectors)
    elif mode == "bilinear":
        labels = random_labels((2, 3, *[3, 2, 5][-rank:]), dtype)
        check_resize(driver, labels, ([2, 3, 7][-rank:], "label", "half_pixel", "floor"), seed % 2)


ATTENTION_INSTANCES = list(itertools.product(FLOATS, ["scalar", "vector"], [2, 3]))


def resize_by_tables(driver, seed):
    dtypes = FLOATS + INTEGERS
    driver.variant = ("scalar", "wide")[seed // len(dtypes) % 2]
    torch.manual_seed(seed)
    input = random_data((1, 2, 9, 11), dtypes[seed % len(dtypes)])
    for mode in ("bicubic", "nearest"):
        arguments = ([3, 4], mode, "half_pixel", "floor")
        check_resize(driver, input, arguments, seed % 2 == 1, antialias=mode != "nearest")
    for outer in ([], [2, 2]):
        long_windows = random_data((1, 5, *outer, 150), input.dtype)
        check_resize(driver, long_windows, ([*outer, 2], "area", "half_pixel", "floor"), False)


def attention_instance(driver, seed):
    dtype, driver.variant, rank = ATTENTION_INSTANCES[seed % len(ATTENTION_INSTANCES)]
    choices = {"dtypes": [dtype], "ranks": [rank], "widths": [8, 24], "layouts": ["contiguous"]}
    case = random_attention(seed, 10_000, **choices)
    case.wanted = (True, True, True)
    for driver.deterministic in (False, True):
        case.check(driver.attention(case))


def levels_on_the_device(driver, seed):
    """Levels that do not add up are reported, and make it read nothing outside."""
    case = random_attention(seed, 5_000, dtypes=FLOATS[:2])
    shapes, are_valid = torch.tensor(case.shapes), torch.zeros(1, dtype=torch.uint8)
    starts = shapes.prod(1).cumsum(0) - shapes.prod(1)
    case.check(driver.attention(case, (shapes, starts, are_valid)))
    assert are_valid
    (shapes if seed % 5 else starts).view(-1)[-1] += [1, 1, -1, 2**62, -(2**62)][seed % 5]
    driver.attention(case, (shapes, starts, are_valid))
    assert not are_valid


def long_prefilter(driver, seed):
    """Threads share a line. A huge pixel or a NaN in one's stretch must reach all the others."""
    torch.manual_seed(seed)
    mode, dtype = SPLINES[seed % 4], FLOATS[seed // 4 % 2]
    padding = "circular" if seed % 5 < 2 else "reflection"
    options = {"mode": mode, "padding_mode": padding, "align_corners": seed % 5 == 4}
    lines = torch.randn(1, 3, [9, 70, 600][seed % 3], dtype=dtype)
    lines[0, 1, 5], lines[0, 2, -4] = torch.finfo(dtype).max / 2**20, torch.nan
    expected = gridwarp.spline_filter(lines, *options.values())
    actual = poisoned(expected.shape, dtype)
    driver.line_pass(lines, actual, 2, options | {"fill": 0.0, "prefilter": True})
    assert actual[0, 2].isnan().all()
    nearby = F.max_pool1d(expected[0, :2].abs(), 9, 1, 4)
    assert ((actual - expected)[0, :2].abs() <= 64 * torch.finfo(dtype).eps * nearby).all()


# Each check, with its number of seeds. The interpreter is too slow for large calls.
PROPERTIES = {
    "sampling": (properties.drawn_by(partial(random_case, budget=8_000)), 300),
    "interior": (properties.drawn_by(partial(interior_and_edges, widths=[1, 2, 3, 5, 8])), 100),
    "sampling_instances": (sampling_instance, len(SAMPLING_INSTANCES)),
    "non_finite_data": (properties.non_finite_data, 40),
    "derivative_primitive": (properties.derivative_primitive, 40),
    "derivative_in_float": (derivative_in_float, 20),
    "same_bits_in_every_layout": (same_bits_in_every_layout, 30),
    "huge_planes": (properties.rows_two_to_the_31_elements_apart, 2),
    "as_scipy": (partial(properties.as_scipy, draw=partial(random_case, budget=4_000)), 40),
    "line_pass": (properties.line_pass, 60),
    "line_kernel": (properties.line_kernel, 15),
    "scipys_kernel": (properties.scipys_kernel, 4),
    "resize": (properties.resize, 100),
    "wide_resize": (properties.wide_resize, 40),
    "resize_bytes": (partial(properties.resize_bytes, longest=12), 25),
    "resize_by_tables": (resize_by_tables, 2 * len(FLOATS + INTEGERS)),
    "resize_instances": (resize_instance, len(INSTANCES)),
    "antialiased": (partial(properties.antialiased, budget=3_000), 60),
    "antialiased_slope": (partial(properties.antialiased_slope, budget=3_000), 10),
    "attention": (partial(properties.attention, budget=20_000, widths=[1, 3, 8, 12, 32, 136]), 60),
    "attention_instances": (attention_instance, len(ATTENTION_INSTANCES)),
    "levels_on_the_device": (levels_on_the_device, 10),
    "long_prefilter": (long_prefilter, 24),
    "affine_grid": (properties.affine_grid, 16),
}


@pytest.fixture
def driver():
    return ptx_driver()


@cache
def check_property(name):
    return check_seeds(*PROPERTIES[name], partial(random_cuda_variant, ptx_driver()))


@pytest.mark.parametrize("name", PROPERTIES)
def test_random_calls_match_the_reference(name):
    check_property(name)


def test_the_random_calls_run_every_kernel():
    """A kernel with a vote has two bodies, and both must run."""
    expected = set()
    for path in ptx_files().values():
        for entry in path.read_text().split(".entry ")[1:]:
            name = entry.split("(")[0]
            votes = [f"{name}, vote passed", f"{name}, vote failed"] if "vote.sync" in entry else []
            expected |= {name, *votes}
    launched = sum(map(check_property, PROPERTIES), Counter())
    assert sorted(expected ^ set(launched)) == []


@pytest.mark.parametrize("mode", STOCK_MODES)
def test_resize_is_one_launch(driver, mode):
    driver.resize(torch.randn(2, 3, 4, 5, 6), [7, 3, 9], mode, "half_pixel", "floor", False)
    assert driver.paths.total() == 1


@pytest.mark.parametrize(
    ("points", "is_repacked"), [((9, 40), False), ((1, 360), True), ((90, 4), True)]
)
def test_a_planar_image_is_repacked_only_for_lists_of_points(driver, points, is_repacked):
    case = grid_case(0, (1, 8, 6, 7), 5 * torch.rand(1, *points, 2), FLOATS[0], ["bilinear"])
    case.input = case.input.contiguous()
    driver.sample(case)
    assert any("transpose_kernel" in name for name in driver.paths) == is_repacked


def test_a_large_resize_shares_taps_among_planes(driver):
    arguments = ([33, 35], "bilinear", "half_pixel", "floor")
    check_resize(replace(driver, chunks=2), torch.randn(2, 3, 9, 11), arguments, False)


def test_lanes_join_no_terms_of_different_items(driver):
    """Each item's points go on where those of the last one ended, within one warp."""
    x = torch.arange(66.0).view(6, 11) + 1.3
    case = grid_case(0, (6, 2, 4, 70), torch.stack([x, 0 * x + 1.6], -1), FLOATS[0], ["bilinear"])
    case.wanted = (True, True)
    check_case(driver, case)


@pytest.mark.parametrize("poison", [torch.inf, torch.nan])
def test_a_non_finite_gradient_reaches_only_its_own_taps(driver, poison):
    case = interior_and_edges(0, widths=[3], ranks=[2], modes=["bilinear"], dtypes=FLOATS[:1])
    case.coords, case.wanted = case.coords.float(), (True, False)
    case.grad = case.grad.masked_fill(torch.rand(case.grad.shape) < 0.05, poison)
    (actual,) = driver.gradients(case)
    assert torch.equal(actual.isfinite(), case.run(reference)[1].isfinite())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_deterministic_scatter_ignores_the_order_of_threads(driver, dtype):
    case = crowded_case(dtype)
    for deterministic in (False, True):
        first, second = (
            replace(driver, deterministic=deterministic, seed=seed).gradients(case)[0]
            for seed in (1, 2)
        )
        assert torch.equal(first, second) == deterministic


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_deterministic_scatter_keeps_range_and_non_finite_values(driver, dtype):
    case = crowded_case(dtype)
    scales = torch.tensor([1e-30, 1e-10, 1, 1e30, 1, 1, 1, 1], dtype=dtype).view(8, 1)
    case.grad = case.grad.abs() * scales
    case.grad[0, 4:7, 0] = torch.tensor([torch.inf, -torch.inf, torch.nan])
    (actual,) = replace(driver, deterministic=True).gradients(case)
    expected = case.run(reference)[1].to(dtype)
    torch.testing.assert_close(
        actual, expected, rtol=8 * torch.finfo(dtype).eps, atol=0, equal_nan=True
    )


def test_deterministic_attention_ignores_the_order_of_threads(driver):
    case = crowded_attention()
    for deterministic in (False, True):
        first, second = (
            replace(driver, deterministic=deterministic, seed=seed).attention(case)
            for seed in (1, 2)
        )
        assert list(map(torch.equal, first, second)) == [True, deterministic, True, True]


# Each replaces an instruction wherever it stands, so that no name in the source matters.
PLANTED_FAULTS = {
    "a read too far": (
        r"(ld\.global\.nc\.f32\s+%\w+, \[%\w+)\]",
        r"\1+65536]",
        "outside every tensor",
    ),
    "no barrier": (r"bar\.sync\s+0;", "", "unset register"),
    # What nvcc 13.0 can do to correct C++. See Note [Complete initialisers].
    "a zero left unset": (r"mov\.[fb]32\s+%\w+, 0f00000000;", "", "unset register"),
    "an early return": (
        r"shfl\.sync",
        r"mov.u32 %r0, %tid.x;\n setp.eq.u32 %p0, %r0, 3;\n @%p0 ret;\n \g<0>",
        "left before a shuffle",
    ),
}


@pytest.mark.parametrize("fault", PLANTED_FAULTS)
def test_planted_faults_are_caught(driver, tmp_path, fault):
    def check(driver):
        check_case(replace(driver, variant="vector"), crowded_case())
        check_affine_grid(driver, (3, 7))

    check(driver)
    pattern, replacement, symptom = PLANTED_FAULTS[fault]
    for stem, path in ptx_files().items():
        (tmp_path / stem).write_text(re.sub(pattern, replacement, path.read_text()))
    with pytest.raises(AssertionError, match=symptom):
        check(ptx_driver(**{stem: tmp_path / stem for stem in ptx_files()}))


def test_a_dispatch_without_an_instance_is_an_error(driver):
    theta, grid = torch.zeros(1, 2, 3, dtype=torch.int32), poisoned((1, 2, 2, 2), torch.float32)
    with pytest.raises(AssertionError, match="no kernel was compiled for dtype"):
        driver.affine_grid(theta, grid, False)


def test_an_old_driver_is_named_and_the_cpu_still_works(driver):
    """The installed library has the real runtime. Through ctypes, its error ends the process."""
    program = """
import ctypes, torch, gridwarp
print(gridwarp.resize(torch.ones(1, 1, 2), [5]).sum().item(), flush=True)
ctypes.CDLL("libgridwarp_kernels.so")._ZN8gridwarp4cuda15processor_countEi(0)
"""
    old = os.environ | {"LD_LIBRARY_PATH": str(driver.program.parent / "old_driver")}
    process = subprocess.run(
        [sys.executable, "-c", program], env=old, capture_output=True, text=True
    )
    version = ".".join(gridwarp.build_info()["cuda"].split(".")[:2])
    assert process.stdout == "5.0\n"
    assert f"driver for CUDA {version}, but the driver supports only CUDA 11.4" in process.stderr
