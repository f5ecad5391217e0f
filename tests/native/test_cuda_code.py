"""What nvcc made of the kernels for sm_90: registers, stack and instructions."""

import re

import pytest
import torch

import gridwarp
from tests.support.counting import FILTERS, counted, make_case
from tests.support.cuda_build import architecture, needs_ptx, objects, ptx_files
from tests.support.sass.listing import cuobjdump

# The counts share the interpreter's build.
pytestmark = [needs_ptx, pytest.mark.xdist_group("ptx")]
# The float32, float16 and bfloat16 kernels with two taps, by their mangled names.
LINEAR = re.compile(r"_kernelI.*?AccessI(f|.*?4HalfE|.*?8BFloat16E)Li(\d)EEELi\dELi2E")


@pytest.fixture(autouse=True)
def only_for_sm_90():
    if architecture(ptx_files()["sample"]) != "sm_90":
        pytest.skip("was not built for sm_90")


def resources():
    """Each kernel's name, registers and bytes of stack, which is also where spills go."""
    report = "".join(cuobjdump("-res-usage", "-arch", "sm_90", path) for path in objects())
    found = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", report)
    return [(name, int(registers), int(stack)) for name, registers, stack in found]


def test_no_kernel_has_a_stack_or_spills():
    kernels = resources()
    assert any("backward_kernel" in name for name, _, _ in kernels)
    assert [name for name, _, stack in kernels if stack > 0] == []


def test_linear_kernels_can_fill_half_of_a_multiprocessor():
    registers = [count for name, count, _ in resources() if LINEAR.search(name)]
    # Sample, backward and resize, for three types, scalar and vector, at three ranks. Then
    # resize_argmax, which is scalar and has two.
    assert len(registers) == 54 + 6
    assert 65536 // max(registers) >= 2048 // 2


@pytest.mark.parametrize("name", ["sample", "backward", "resize"])
def test_vector_kernels_use_vector_instructions(name):
    entries = ptx_files()[name].read_text().split(".entry ")[1:]
    vector = [e for e in entries if (found := LINEAR.search(e.split("(")[0])) and found[2] != "1"]
    assert len(vector) == 9
    for entry in vector:
        assert re.search(r"ld\.global\.nc\.v4\.", entry)
        assert re.search(
            r"(atom|red)\S*\.v4\.f32" if name == "backward" else r"st\.global\.v4\.", entry
        )


def test_the_machine_code_gives_the_cpus_results():
    """The counting benchmark runs what ptxas made."""
    for rank, mode in FILTERS.values():
        case = make_case(rank, mode, torch.float32, function="warp_affine")
        results, (forward, backward) = counted(case)
        for actual, expected in zip(results, case.run(gridwarp), strict=True):
            assert (actual - expected).norm() <= 1e-4 * expected.norm()
        assert 0 < forward.instructions < backward.instructions
