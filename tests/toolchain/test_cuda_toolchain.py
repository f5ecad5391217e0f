"""The architectures that the build chooses, and its words for a toolchain that cannot work."""

import os
import re
import shutil
import subprocess

import pytest
import torch

import gridwarp
from tests.support.project import ROOT

SCRIPT = ROOT / "csrc" / "cuda" / "toolchain.cmake"
ARCHITECTURES = {
    "11.8": [35, 50, 60, 70, 75, 80, 86, 89, 90],
    "12.0": [50, 60, 70, 75, 80, 86, 89, 90],
    "12.4": [50, 60, 70, 75, 80, 86, 89, 90],
    "13.0": [75, 80, 86, 87, 88, 89, 90, 100, 110, 103, 120, 121],
}


@pytest.fixture
def configure(tmp_path):
    """Runs the script with mock programs, and returns all that it printed."""

    def mock(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(nvcc="13.0", gpus=(), requested="", cmake="${CMAKE_VERSION}", compiling="true"):
        listed = " ".join(f"compute_{number}" for number in ARCHITECTURES[nvcc])
        mock("nvidia-smi", "; ".join(f"echo {gpu}" for gpu in gpus) or "echo NVIDIA-SMI has failed")
        mock(
            "nvcc",
            f"""case $1 in
                  --version) echo "Cuda compilation tools, release {nvcc}, V{nvcc}.88" ;;
                  --list-gpu-arch) printf '%s\\n' {listed} ;;
                  *) {compiling} ;;
                esac""",
        )
        (tmp_path / "main.cmake").write_text(f"set(CMAKE_VERSION {cmake})\ninclude({SCRIPT})")
        process = subprocess.run(
            [shutil.which("cmake"), "-DCMAKE_CUDA_COMPILER=nvcc", "-P", tmp_path / "main.cmake"],
            env=os.environ | {"PATH": str(tmp_path), "TORCH_CUDA_ARCH_LIST": requested},
            capture_output=True,
            text=True,
        )
        return process.returncode, process.stdout + process.stderr

    return run


@pytest.mark.parametrize(
    ("toolchain", "expected"),
    [
        ({}, "75:sm_75 80:sm_80 90:sm_90 90:sm_100 90:sm_120 90:compute_90"),
        ({"nvcc": "12.4"}, "75:sm_75 80:sm_80 90:sm_90 90:compute_90"),
        ({"gpus": ["8.6", "9.0", "8.6"]}, "86:sm_86 90:sm_90"),
        ({"gpus": ["12.1"]}, "90:sm_121"),
        ({"nvcc": "12.4", "gpus": ["7.0"]}, "70:sm_70"),
        ({"nvcc": "12.4", "gpus": ["12.0"]}, "90:sm_90 90:compute_90"),
        (
            {"gpus": ["7.0"], "requested": "8.0;9.0a 10.0+PTX"},
            "80:sm_80 90a:sm_90a 90:sm_100 90:compute_90",
        ),
    ],
)
def test_architectures(configure, toolchain, expected):
    """Each is the version of the PTX, and what is made of it."""
    targets = ";".join(f"arch=compute_{t.replace(':', ',code=')}" for t in expected.split())
    assert configure(**toolchain) == (0, f"-- CUDA architectures: {targets}\n")


@pytest.mark.parametrize(
    ("toolchain", "cause"),
    [
        ({"gpus": ["9.0", "7.0"]}, "a visible GPU has compute capability 7.0, which nvcc 13.0"),
        ({"nvcc": "12.4", "gpus": ["6.1"]}, "a visible GPU has compute capability 6.1, and they"),
        ({"nvcc": "12.4", "requested": "12.0"}, "TORCH_CUDA_ARCH_LIST asks for compute capability"),
        ({"requested": "Ampere"}, "TORCH_CUDA_ARCH_LIST has 'Ampere'"),
        ({"nvcc": "11.8"}, "nvcc 11.8 is too old"),
        ({"nvcc": "12.0"}, "nvcc 12.0 is too old"),
        ({"cmake": "3.25.1"}, "CMake 3.25.1 cannot compile CUDA as C++20"),
        (
            {"compiling": "echo 'x.h: error: unsupported GNU version' >&2; exit 1"},
            "nvcc fails with 'x.h: error: unsupported GNU version'",
        ),
    ],
)
def test_a_refusal_is_one_sentence_with_the_cause_and_the_way_out(configure, toolchain, cause):
    status, printed = configure(**toolchain)
    assert status != 0
    assert re.search(f"because {re.escape(cause)}.*GRIDWARP_CUDA=OFF", printed)


@pytest.mark.skipif(
    not (gridwarp.build_info()["cuda"] and torch.version.cuda), reason="needs nvcc and a CUDA torch"
)
def test_the_library_configures_for_make_too(tmp_path):
    options = ["-GUnix Makefiles", f"-DTORCH_ROOT={torch.__path__[0]}"]
    printed = subprocess.check_output(["cmake", *options, "-S", ROOT, "-B", tmp_path], text=True)
    assert "CUDA architectures" in printed


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("-DGRIDWARP_CUDA=OFF", "GRIDWARP_CUDA=OFF was set"),
        # No program is found under an empty root.
        ("-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY", "nvcc was not found"),
    ],
)
def test_a_build_without_cuda_says_why_at_the_first_call(tmp_path, option, reason):
    tools = {"MAKE_PROGRAM": "ninja", "CXX_COMPILER": "c++"}
    options = [f"-DCMAKE_{name}={shutil.which(tool)}" for name, tool in tools.items()]
    options += [option, f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-GNinja", "-DGRIDWARP_PYTHON=ON"]
    subprocess.run(["cmake", *options, "-S", ROOT, "-B", tmp_path], check=True)
    absent = "CMakeFiles/gridwarp.dir/csrc/cuda/absent.cpp.o"
    subprocess.run(["ninja", absent], cwd=tmp_path, check=True)
    (tmp_path / "main.cpp").write_text(
        '#include "cuda/backend.h"\nint main() { gridwarp::cuda::backend(); }'
    )
    command = ["c++", "-std=c++20", f"-I{ROOT / 'csrc'}", "main.cpp", absent]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True).stderr
    assert re.search(f"no CUDA kernels, because {reason}.*nvcc on PATH.*pip install", printed)
