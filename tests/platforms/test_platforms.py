"""The optimised kernels from clang, for aarch64 and for macOS. `./run platforms` runs this.

It needs micromamba, and Debian's clang-19, llvm-19, g++-aarch64-linux-gnu and qemu-user.
"""

import os
import random
import re
import shutil
import subprocess
import sys
from functools import cache

import pytest

import gridwarp
from gridwarp._loader import compiler
from tests.native.properties import check_seeds
from tests.native.test_sanitized import PROPERTIES
from tests.support.driver import Driver, build
from tests.support.project import ROOT

CLANG = os.environ.get("GRIDWARP_CLANG", "clang++-19")
QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
ZIG = [sys.executable, "-m", "ziglang", "c++", "--target=aarch64-macos.14.0"]
TOOLCHAINS = {
    "clang": [f"-DCMAKE_CXX_COMPILER={CLANG}"],
    "aarch64": [
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
    ],
    "macos": [
        f"-DCMAKE_CXX_COMPILER={';'.join(ZIG)}",
        "-DCMAKE_SYSTEM_NAME=Darwin",
        "-DCMAKE_SYSTEM_PROCESSOR=arm64",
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
    emulator = QEMU if platform == "aarch64" else ()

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


def torch_for(platform):
    """A folder with torch's wheel for that platform, and with what it depends on."""
    folder = ROOT / "build/torch" / platform
    install = ["uv", "pip", "install", "--target", folder, "--python-platform", platform]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    subprocess.run([*install, "torch==2.14.1"], env=environment, check=True)
    return folder


def package_for(platform, folder):
    ignore = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "python", folder, ignore=ignore, dirs_exist_ok=True)
    install = ["cmake", "--install", built(platform), "--prefix", folder / "gridwarp"]
    subprocess.run(install, check=True)
    return folder / "gridwarp"


def arm_system(root):
    """A folder whose files qemu shows in place of the host's, on which torch's import crashes."""
    (root / "proc").mkdir(parents=True)
    (root / "lib").symlink_to(f"{QEMU[-1]}/lib")
    neoverse_n1 = (
        "Features\t: fp asimd fphp asimdhp atomics asimdrdm asimddp\nCPU implementer\t: 0x41\n"
        "CPU architecture: 8\nCPU variant\t: 0x3\nCPU part\t: 0xd0c\nCPU revision\t: 1\n"
    )
    cores = (f"processor\t: {number}\n{neoverse_n1}\n" for number in range(os.cpu_count()))
    (root / "proc/cpuinfo").write_text("".join(cores))
    return root


def test_the_selftest_on_an_emulated_aarch64(tmp_path):
    """The first import builds the glue, as on such a machine, though with a cross-compiler."""
    python = tmp_path / "python"
    create = ["micromamba", "create", "--yes", "--platform", "linux-aarch64", "-c", "conda-forge"]
    subprocess.run([*create, "-p", python, "python={}.{}".format(*sys.version_info)], check=True)
    paths = package_for("aarch64", tmp_path / "site").parent, torch_for("aarch64-manylinux_2_28")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "CXX": "aarch64-linux-gnu-g++",
        "TORCH_EXTENSIONS_DIR": str(tmp_path / "glue"),
    }
    qemu = "qemu-aarch64", "-cpu", "neoverse-n1", "-L", arm_system(tmp_path / "root")
    command = [*qemu, python / "bin/python", "-m", "gridwarp", "selftest"]
    process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    assert process.returncode == 0, process.stdout
    assert "aarch64" in process.stdout and re.search(r"All \d+ passed", process.stdout)


def test_the_kernels_and_the_glue_link_for_macos(tmp_path):
    package, torch = package_for("macos", tmp_path), torch_for("aarch64-apple-darwin") / "torch"
    compiler.compile_glue(ZIG, package, torch, tmp_path / "glue.so", compiler.MACOS)

    def symbols(*arguments):
        return subprocess.check_output(["llvm-nm-19", "-m", *arguments], text=True)

    listed = symbols(tmp_path / "glue.so")
    assert "external _PyInit__C" in listed
    assert "(from libgridwarp_kernels)" in listed and "(from libtorch_cpu)" in listed
    # The linker lets any missing name pass, so that Python can supply its own.
    missing = re.findall(r"\(undefined\).* external (\S+)$", listed, re.M)
    assert missing and [name for name in missing if not re.match("__?Py", name)] == []
    assert "_omp_pause_resource_all" in symbols(torch / "lib/libomp.dylib")
