"""What `./run test` leaves of nvcc's work, and the driver that is linked with it."""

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
def ptx_program():
    kernels = "-DKERNEL_OBJECTS=" + ";".join(map(str, objects()))
    return build("ptx", kernels, project="native/ptx") / "ptx_driver"


def ptx_driver(**replaced_files):
    files = ":".join(map(str, (ptx_files() | replaced_files).values()))
    return Driver(ptx_program(), "auto", environment={"GRIDWARP_PTX": files})
