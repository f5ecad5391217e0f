"""The first run on a borrowed GPU, on the mock. `./run rehearse` has the other stages."""

import re
import subprocess
import sys

import pytest
import torch

import gridwarp
from tests.support.cuda_build import architecture, mock_gpu_environment, needs_ptx, ptx_files
from tests.support.project import ROOT

# With test_ptx.py, which shares the build.
pytestmark = [needs_ptx, pytest.mark.xdist_group("ptx")]


def on_the_mock(*command, **variables):
    versions = torch.version.cuda or "", gridwarp.build_info()["cuda"]
    if (
        not all(v.startswith("13.") for v in versions)
        or architecture(ptx_files()["sample"]) != "sm_90"
    ):
        pytest.skip("the mock needs torch and nvcc for CUDA 13, and a build for sm_90")
    environment = mock_gpu_environment() | {"GRIDWARP_TEST_EXAMPLES": "1"} | variables
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_the_default_pass_of_the_script(tmp_path):
    # Other tests are using the library, which a build would replace.
    printed = on_the_mock("benchmarks/gpu.sh", NO_BUILD="1", OUT=str(tmp_path))
    assert re.findall(r"== (\w+) passed, at", printed) == ["build", "check", "glance"]
    assert not re.search(r"SKIPPED.*test_cuda\.py", (tmp_path / "check.log").read_text())


def test_the_checks_that_need_the_mock():
    assert "skipped" not in on_the_mock(sys.executable, "-m", "pytest", "tests/mock_gpu/checks.py")
