"""Drives CMake, which builds the kernels. They need no torch, so the user's is never touched."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def run(self) -> None:
        package = Path(self.get_ext_fullpath("gridwarp._C")).resolve().parent
        folder = os.environ.get("GRIDWARP_BUILD_DIR", self.build_temp)
        defines = [
            "-DGRIDWARP_PYTHON=ON",
            f"-DGRIDWARP_CUDA={os.environ.get('GRIDWARP_CUDA', 'ON')}",
            # The ninja that an earlier isolated build used is gone.
            "-UCMAKE_MAKE_PROGRAM",
        ]
        # A cluster grants only some of a node's cores. macOS has no such thing.
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        jobs = os.environ.get("MAX_JOBS", str(cores))
        for arguments in (
            ["-GNinja", "-S.", "-B", folder, *defines],
            ["--build", folder, "--parallel", jobs],
            ["--install", folder, "--strip", "--prefix", str(package)],
        ):
            # CMake has said why, and a traceback would only bury that.
            if status := subprocess.call(["cmake", *arguments]):
                sys.exit(status)

        # Importing the package would import torch.
        prebuild = runpy.run_path("python/gridwarp/_loader/compiler.py")["prebuild"]
        for root in filter(None, os.environ.get("GRIDWARP_PREBUILD", "").split(os.pathsep)):
            print(f"Building the glue for {root}", flush=True)
            prebuild(package, Path(root))


setup(ext_modules=[Extension("gridwarp._C", sources=[])], cmdclass={"build_ext": CMakeBuild})
