"""The optimised kernels from clang, and from g++ for aarch64. `./run platforms` runs this.

It needs Debian's clang-19, g++-aarch64-linux-gnu and qemu-user.
"""

import os
import random
import re
import subprocess
import sys
from functools import cache

import pytest

import gridwarp
from tests.native.properties import check_seeds
from tests.native.test_sanitized import PROPERTIES
from tests.support.driver import Driver, build

CLANG = os.environ.get("GRIDWARP_CLANG", "clang++-19")
TOOLCHAINS = {
    "clang": [f"-DCMAKE_CXX_COMPILER={CLANG}"],
    "aarch64": [
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
    ],
}
TARGETS = [("clang", name) for name in gridwarp.available_instruction_sets()]
TARGETS += [("aarch64", "portable")]


@cache
def built(platform):
    options = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"]
    return build(platform, *TOOLCHAINS[platform], *options, project="platforms")


@pytest.mark.parametrize("name", PROPERTIES)
@pytest.mark.parametrize(("platform", "instruction_set"), TARGETS)
def test_random_calls_match_the_reference(platform, instruction_set, name):
    emulator = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu") if platform == "aarch64" else ()

    def random_driver(seed):
        processors = random.Random(seed + 1).randint(1, 6)
        program = built(platform) / "cpu_driver"
        return Driver(program, instruction_set, processors=processors, emulator=emulator)

    check_seeds(*PROPERTIES[name], random_driver)


def looped_instructions(file):
    """Those of an aarch64 object that a backward jump spans."""
    (path,) = built("aarch64").glob(f"**/gridwarp_portable.dir/csrc/cpu/{file}.cpp.o")
    objdump = ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", path]
    for function in subprocess.check_output(objdump, text=True).split("\n\n"):
        if re.match(r".*_step<(float|double),", function):
            continue  # attention's instances for the channels that fill no vector
        code = {int(at, 16): text for at, text in re.findall(r"^ *(\w+):\t(.*)", function, re.M)}
        jumps = {at: re.match(r"(?:b\.|cb|tb).*?(\w+) <", text) for at, text in code.items()}
        loops = [(int(to[1], 16), at) for at, to in jumps.items() if to and int(to[1], 16) < at]
        yield from (text for at, text in code.items() if any(a <= at <= b for a, b in loops))


@pytest.mark.parametrize(
    "file",
    ["loops/gather", "loops/differentiate", "locate/locate", "resize/sums", "attention/tap_loops"],
)
def test_the_inner_loops_are_neon(file):
    products = [text for text in looped_instructions(file) if re.match(r"fm(ul|la|add)\t", text)]
    vectors = [text for text in products if re.search(r"\tv\d+\.(2s|4s|2d)", text)]
    assert len(vectors) > 0.9 * len(products) > 0


def test_clang_builds_glue_for_the_kernels_of_another_compiler(tmp_path):
    """An exception is what depends most on the two agreeing."""
    program = """
import pytest, torch, gridwarp
image, grid = torch.randn(2, 3, 8, 9, requires_grad=True), torch.randn(2, 4, 5, 2)
functions = gridwarp.grid_sample, torch.nn.functional.grid_sample
both = [function(image, grid, align_corners=True) for function in functions]
torch.testing.assert_close(*[(r, torch.autograd.grad(r.sum(), image)) for r in both])
pytest.raises(ValueError, gridwarp.set_instruction_set, "none")
pytest.raises(ValueError, gridwarp.grid_sample, image, grid, "none")
"""
    environment = os.environ | {"CXX": CLANG, "TORCH_EXTENSIONS_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert list(tmp_path.glob("gridwarp/*/_C.*"))
