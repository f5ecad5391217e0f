"""What the compiler made of the kernels."""

import platform
import re
import subprocess
from pathlib import Path

import pytest
import torch

import gridwarp
from tests.support.cuda_build import BUILD


def test_build_info():
    info = gridwarp.build_info()
    assert info["torch"] == torch.__version__
    assert info["instruction_set"] == gridwarp.available_instruction_sets()[-1]


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match=r"'avx512' is not available.*'portable'"):
        gridwarp.set_instruction_set("avx512")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has several instruction sets")
def test_avx_code_shares_no_symbol_with_other_code():
    objects = list(BUILD.glob("CMakeFiles/gridwarp_avx*.dir/**/*.o"))
    if not objects:
        pytest.skip("needs the build of `./run test`")
    symbols = subprocess.check_output(
        ["nm", "--defined-only", "--extern-only", *objects], text=True
    )
    functions = re.findall(r" [TW] (\S+)", symbols)
    assert functions
    assert [name for name in functions if "4avx2" not in name] == []


def test_the_kernels_need_nothing_of_torch_and_show_no_type_of_the_standard_library():
    library = Path(gridwarp.__file__).with_name("libgridwarp_kernels.so")
    symbols = subprocess.check_output(["nm", "--dynamic", "--demangle", library], text=True)
    assert not re.search(r"\b(at|c10|torch)::|torch_|\bPy", symbols)
    ours = re.findall(r" T (gridwarp::.*)", symbols)
    assert ours
    assert [name for name in ours if "std::" in name or "abi:" in name] == []
