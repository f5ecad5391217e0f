"""What the compilers made of the kernels, and the check at import."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import gridwarp

PTX = Path(os.environ.get("GRIDWARP_BUILD_DIR", "build/main"), "ptx")
needs_ptx = pytest.mark.skipif(
    not (gridwarp.build_info()["cuda"] and PTX.is_dir()),
    reason="needs the CUDA build of `./run test`",
)
# The float32, float16 and bfloat16 kernels with two taps, by their mangled names.
LINEAR = re.compile(
    r"(?:sample|backward)_kernelI.*?AccessI(f|.*?4HalfE|.*?8BFloat16E)Li(\d)EEELi\dELi2E"
)


def test_another_torch_gives_one_sentence():
    program = "import torch; torch.__version__ = '2.0.1'; import gridwarp"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    expected = f"ImportError: gridwarp was built for torch {torch.__version__} but torch 2.0.1 is"
    assert error.splitlines()[-1].startswith(expected)


def test_build_info():
    info = gridwarp.build_info()
    assert info["torch"] == torch.__version__
    assert info["instruction_set"] == gridwarp.available_instruction_sets()[-1]


def test_avx512_selects_avx2_on_a_processor_that_has_it():
    if "avx512f" not in Path("/proc/cpuinfo").read_text():
        with pytest.raises(ValueError, match="'avx512' is not available"):
            gridwarp.set_instruction_set("avx512")
        return
    gridwarp.set_instruction_set("portable")
    gridwarp.set_instruction_set("avx512")
    assert gridwarp.build_info()["instruction_set"] == "avx2"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has several instruction sets")
def test_avx_code_shares_no_symbol_with_other_code():
    objects = list(PTX.parent.glob("CMakeFiles/gridwarp_avx*.dir/**/*.o"))
    if not objects:
        pytest.skip("needs the build of `./run test`")
    symbols = subprocess.check_output(
        ["nm", "--defined-only", "--extern-only", *objects], text=True
    )
    functions = re.findall(r" [TW] (\S+)", symbols)
    assert functions
    assert [name for name in functions if "4avx2" not in name] == []


def sm_90_ptx(name):
    for path in PTX.glob(f"{name}*.ptx"):
        if ".target sm_90" in path.read_text():
            return path
    pytest.skip("was not built for sm_90")


@needs_ptx
@pytest.mark.parametrize("name", ["sample", "backward"])
def test_linear_cuda_kernels_have_no_stack_or_spills(name, tmp_path):
    kernels = [entry.split("(")[0] for entry in sm_90_ptx(name).read_text().split(".entry ")[1:]]
    linear = ",".join(filter(LINEAR.search, kernels))
    command = ["nvcc", "-arch=sm_90", "-cubin", "-fmad=false", "-Xptxas", "-v", "--entries", linear]
    report = subprocess.check_output(
        [*command, sm_90_ptx(name), "-o", tmp_path / "out"], stderr=subprocess.STDOUT, text=True
    )
    frames = re.findall(r"Function properties for (\S+)\s+(.*)", report)
    clean = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    # Three types, scalar and vector, at three ranks.
    assert [frame for kernel, frame in frames if LINEAR.search(kernel)] == [clean] * 18


@needs_ptx
@pytest.mark.parametrize("name", ["sample", "backward"])
def test_vector_cuda_kernels_use_vector_instructions(name):
    entries = sm_90_ptx(name).read_text().split(".entry ")[1:]
    vector = [e for e in entries if (found := LINEAR.search(e.split("(")[0])) and found[2] != "1"]
    assert len(vector) == 9
    for entry in vector:
        assert re.search(r"ld\.global\.nc\.v4\.", entry)
        assert re.search(
            r"st\.global\.v4\." if name == "sample" else r"(atom|red)\S*\.v4\.f32", entry
        )
