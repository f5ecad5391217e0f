"""What `./run test` leaves of nvcc's work, and the mock GPU that is linked with it."""

import os
import re
import shutil
from functools import cache
from pathlib import Path

import pytest

import gridwarp
from tests.support.driver import Driver, build
from tests.support.project import ROOT

CSRC = ROOT / "csrc"
BUILD = Path(os.environ.get("GRIDWARP_BUILD_DIR", ROOT / "build" / "main")).resolve()
HAS_PTX = gridwarp.build_info()["cuda"] and (BUILD / "ptx").is_dir()
needs_ptx = pytest.mark.skipif(not HAS_PTX, reason="needs the CUDA build of `./run test`")


def copy_build(folder):
    """For a test that configures a build, and should not compile the kernels again."""
    if BUILD.is_dir():
        cache = (
            shutil.copytree(BUILD, folder, ignore=shutil.ignore_patterns("ptx")) / "CMakeCache.txt"
        )
        cache.write_text(cache.read_text().replace(str(BUILD), str(folder)))


def architecture(ptx):
    return re.search(r"\.target (\w+)", ptx.read_text())[1]


def objects():
    folder = BUILD / "CMakeFiles" / "gridwarp_cuda.dir" / "csrc" / "cuda"
    return [folder / f"{source.name}.o" for source in CSRC.glob("cuda/*.cu")]


def ptx_files():
    """The PTX of each kernel file, by its stem. Of several architectures, the one made last."""
    return {
        source.stem: max((BUILD / "ptx").glob(f"{source.stem}.*ptx"), key=os.path.getmtime)
        for source in CSRC.glob("cuda/*.cu")
    }


@cache
def mock_gpu_build():
    return build(
        "mock_gpu", "-DKERNEL_OBJECTS=" + ";".join(map(str, objects())), project="mock_gpu"
    )


def ptx_driver(**replaced_files):
    files = ":".join(map(str, (ptx_files() | replaced_files).values()))
    return Driver(mock_gpu_build() / "ptx_driver", "auto", environment={"GRIDWARP_PTX": files})


def mock_gpu_environment():
    """In which a command has the mock GPU, and the benchmarks have sizes that it can run."""
    startup = ROOT / "tests" / "mock_gpu" / "startup"
    return (
        os.environ
        | ptx_driver().environment
        | {
            "LD_PRELOAD": str(mock_gpu_build() / "libcuda.so.1"),
            "PATH": f"{startup}:{os.environ['PATH']}",
            "PYTHONPATH": f"{startup}:{ROOT}:{ROOT / 'python'}",
            "PYTEST_PLUGINS": "tests.mock_gpu.plugin",
            "TINY": "1",
            "GRIDWARP_TEST_EXAMPLES": os.environ.get("GRIDWARP_TEST_EXAMPLES", "3"),
        }
    )
