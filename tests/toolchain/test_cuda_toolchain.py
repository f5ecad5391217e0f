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
        ({}, "75-real;80-real;90-real;100-real;110-real;120"),
        ({"nvcc": "12.4"}, "75-real;80-real;90"),
        ({"gpus": ["8.6", "9.0", "8.6"]}, "86-real;90-real"),
        ({"gpus": ["12.1"]}, "121-real"),
        ({"nvcc": "12.4", "gpus": ["7.0"]}, "70-real"),
        ({"nvcc": "12.4", "gpus": ["12.0"]}, "90"),
        ({"gpus": ["7.0"], "requested": "8.0;9.0a 10.0+PTX"}, "80-real;90a-real;100"),
    ],
)
def test_architectures(configure, toolchain, expected):
    assert configure(**toolchain) == (0, f"-- CUDA architectures: {expected}\n")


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
