"""The CPU kernels under AddressSanitizer and UBSan."""

import random
import re
from collections import Counter
from functools import cache, partial

import pytest
import torch

from tests.native import properties
from tests.native.properties import check_seeds, crowded_case, drawn_by
from tests.support.antialias_cases import large_shrink_case, random_photo_case
from tests.support.cases import (
    enlargement,
    fortran_volume,
    long_slanted_lines,
    many_small_items,
    random_case,
    small_patches,
    wide_planes,
)
from tests.support.driver import (
    SANITIZED_SET,
    Driver,
    poisoned,
    under_address_sanitizer,
)
from tests.support.hard_cases import (
    nearest_turn,
    scattered_sums,
    sparse_half_gradient,
    turned_picture,
    wrapping_pixels,
)
from tests.support.project import ROOT

# One worker runs them all, so that they are built once.
pytestmark = pytest.mark.xdist_group("native")
CPU_SOURCES = ROOT / "csrc" / "cpu"

# Each check, with its number of seeds.
PROPERTIES = {
    "sampling": (drawn_by(partial(random_case, budget=150_000)), 320),
    "non_finite_data": (properties.non_finite_data, 40),
    "derivative_primitive": (properties.derivative_primitive, 40),
    "as_scipy": (partial(properties.as_scipy, flips=True), 60),
    "fortran_volume": (drawn_by(fortran_volume), 12),
    "fortran_array": (partial(properties.as_scipy, draw=fortran_volume, flips=True), 30),
    "scipys_arrays": (properties.scipys_arrays, 20),
    "line_pass": (properties.line_pass, 100),
    "line_kernel": (properties.line_kernel, 40),
    "scipys_kernel": (properties.scipys_kernel, 16),
    "resize": (properties.resize, 120),
    "wide_resize": (properties.wide_resize, 120),
    "halved_planes": (properties.halved_planes, 3),
    "few_lines": (properties.few_lines, 16),
    "resize_argmax": (properties.resize_argmax, 30),
    "resize_bytes": (properties.resize_bytes, 80),
    "torchvision_warp": (properties.torchvision_warp, 18),
    "antialiased": (properties.antialiased, 80),
    "antialiased_photo": (drawn_by(random_photo_case), 16),
    "large_shrink": (drawn_by(large_shrink_case), 5),
    "antialiased_slope": (properties.antialiased_slope, 15),
    "antialiased_hostile": (properties.antialiased_hostile, 30),
    "attention": (properties.attention, 100),
    "affine_grid": (properties.affine_grid, 16),
    "many_small_items": (drawn_by(many_small_items), 80),
    "wide_planes": (drawn_by(wide_planes), 20),
    "long_slanted_lines": (drawn_by(long_slanted_lines), 4),
    "small_patches": (drawn_by(small_patches), 2),
    "enlargement": (drawn_by(enlargement), 12),
    "turned_picture": (drawn_by(turned_picture), 40),
    "nearest_turn": (drawn_by(nearest_turn), 24),
    "scattered_sums": (drawn_by(scattered_sums), 16),
    "sparse_half_gradient": (drawn_by(sparse_half_gradient), 12),
    "wrapping_pixels": (drawn_by(wrapping_pixels), 12),
    "huge_planes": (properties.rows_two_to_the_31_elements_apart, 2),
}


@pytest.fixture(scope="module")
def program():
    return under_address_sanitizer() / "cpu_driver"


@cache
def check_property(program, name):
    def random_driver(seed):
        return Driver(program, "portable", processors=random.Random(seed + 1).randint(1, 6))

    return check_seeds(*PROPERTIES[name], random_driver)


@pytest.mark.parametrize("name", PROPERTIES)
def test_random_calls_match_the_reference(program, name):
    check_property(program, name)


def test_the_random_calls_take_every_cpu_path(program):
    sources = "".join(path.read_text() for path in CPU_SOURCES.rglob("*.*"))
    marked = set(re.findall(r'GRIDWARP_PATH\("(.*?)"\)', sources))
    # A path that only one instruction set has begins with its name.
    expected = {n for n in marked if SANITIZED_SET == "avx2" or not n.startswith("avx2 ")}
    taken = sum((check_property(program, name) for name in PROPERTIES), Counter())
    assert set(taken) == expected


def test_a_broken_precondition_is_an_assertion(program):
    case = crowded_case()
    case.coords = case.coords.expand(2, -1, -1)
    with pytest.raises(AssertionError, match=r"Assertion `is_valid\(s\)"):
        Driver(program, "portable").sample(case)


def test_a_dispatch_without_an_instance_is_an_error(program):
    theta, grid = torch.zeros(1, 2, 3, dtype=torch.int32), poisoned((1, 2, 2, 2), torch.float32)
    with pytest.raises(AssertionError, match="no kernel was compiled for dtype"):
        Driver(program, "portable").affine_grid(theta, grid, False)
