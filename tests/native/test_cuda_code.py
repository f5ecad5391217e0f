"""What nvcc made of the kernels for sm_90: registers, stack and instructions."""

import re
from functools import cache
from itertools import product

import pytest
import torch

from tests.mock_gpu.sass.listing import cuobjdump
from tests.support.cases import grid_case, in_layout
from tests.support.cuda_build import architecture, needs_ptx, objects, ptx_driver, ptx_files

# With test_ptx.py, which shares the build.
pytestmark = [needs_ptx, pytest.mark.xdist_group("ptx")]


@pytest.fixture(autouse=True)
def only_for_sm_90():
    if architecture(ptx_files()["sample"]) != "sm_90":
        pytest.skip("was not built for sm_90")


@cache
def entries():
    """The PTX of each kernel, by its name."""
    texts = (path.read_text().split(".entry ")[1:] for path in ptx_files().values())
    return {entry.partition("(")[0]: entry for text in texts for entry in text}


@cache
def linear_kernels(operator, variant):
    """For each float type but float64, and each rank: the kernels that a linear call launches."""
    launches = []
    ranks = [2, 3] if variant == "vector" else [1, 2, 3]
    for dtype, rank in product([torch.float32, torch.float16, torch.bfloat16], ranks):
        driver, size = ptx_driver(), [3] * rank
        driver.variant = variant
        case = grid_case(0, (1, 8, *size), torch.rand(1, 4, rank), dtype, ["bilinear"])
        case.input, case.grad = (in_layout(t, "channels_last") for t in (case.input, case.grad))
        case.options["channels_last"], case.wanted = True, (True, True)
        if operator.startswith("resize"):
            arguments = (case.input, [2] * rank, "bilinear", "half_pixel", "floor")
            getattr(driver, operator)(*arguments, channels_last=True)
        else:
            getattr(driver, operator)(case)
        launches.append(driver.paths.keys() & entries().keys())
    assert all(launches)
    return launches


@cache
def resources():
    """Each kernel's name, registers and bytes of stack, which is also where spills go."""
    report = "".join(cuobjdump("-res-usage", "-arch", "sm_90", path) for path in objects())
    found = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", report)
    return [(name, int(registers), int(stack)) for name, registers, stack in found]


def test_no_kernel_has_a_stack_or_spills():
    kernels = resources()
    assert {name for name, _, _ in kernels} == entries().keys()
    assert [name for name, _, stack in kernels if stack > 0] == []


@pytest.mark.parametrize("variant", ["scalar", "vector"])
@pytest.mark.parametrize("operator", ["sample", "gradients", "resize", "resize_argmax"])
def test_linear_kernels_can_fill_half_of_a_multiprocessor(operator, variant):
    names = set().union(*linear_kernels(operator, variant))
    assert 65536 // max(count for name, count, _ in resources() if name in names) >= 2048 // 2


@pytest.mark.parametrize("operator", ["sample", "gradients", "resize"])
def test_vector_kernels_use_vector_instructions(operator):
    writes = r"(atom|red)\S*\.v4\.f32" if operator == "gradients" else r"st\.global\.v4\."
    for names in linear_kernels(operator, "vector"):
        codes = [entries()[name] for name in names]
        assert any("ld.global.nc.v4." in code and re.search(writes, code) for code in codes)
