"""Drives CMake against the torch of the environment that is being installed into."""

import json
import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

TORCH_REQUIREMENT = "torch>=2.11"
PROBE = """
import importlib.util, json, runpy
spec = importlib.util.find_spec("torch")
root = spec and spec.submodule_search_locations[0]
version = root and runpy.run_path(root + "/version.py")["__version__"]
print(json.dumps(root and {"root": root, "version": version}))
"""


def find_torch() -> dict[str, str] | None:
    """The user's torch if there is one, and otherwise the one that pip fetched for the build."""
    # pip hides the user's packages from a build through these two variables.
    unhidden = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    for environment in (unhidden, dict(os.environ)):
        found: dict[str, str] | None = json.loads(
            subprocess.check_output([sys.executable, "-c", PROBE], env=environment)
        )
        if found:
            return found
    return None


TORCH = find_torch()
if TORCH and [int(part) for part in TORCH["version"].split(".")[:2]] < [2, 11]:
    sys.exit(f"gridwarp needs {TORCH_REQUIREMENT}, but torch {TORCH['version']} is installed.")


class CMakeBuild(build_ext):
    def run(self) -> None:
        import pybind11

        if TORCH is None:
            sys.exit(f"gridwarp needs {TORCH_REQUIREMENT} to build, but found no torch.")
        package = Path(self.get_ext_fullpath("gridwarp._C")).resolve().parent
        default = Path(self.build_temp, TORCH["version"])
        folder = os.environ.get("GRIDWARP_BUILD_DIR", str(default))
        settings = {
            "CMAKE_INSTALL_PREFIX": package,
            "GRIDWARP_CUDA": os.environ.get("GRIDWARP_CUDA", "ON"),
            "GRIDWARP_KEEP_PTX": os.environ.get("GRIDWARP_KEEP_PTX", "OFF"),
            "GRIDWARP_PYTHON": "ON",
            "PYBIND11_INCLUDE": pybind11.get_include(),
            "Python_EXECUTABLE": sys.executable,
            "TORCH_ROOT": TORCH["root"],
            "TORCH_VERSION": TORCH["version"],
        }
        defines = [f"-D{name}={value}" for name, value in settings.items()]
        jobs = os.environ.get("MAX_JOBS", str(len(os.sched_getaffinity(0))))
        # The ninja that an earlier isolated build used is gone.
        defines.append("-UCMAKE_MAKE_PROGRAM")
        for arguments in (
            ["-GNinja", "-S.", "-B", folder, *defines],
            ["--build", folder, "--parallel", jobs],
            ["--install", folder, "--strip"],
        ):
            # CMake has said why, and a traceback would only bury that.
            if status := subprocess.call(["cmake", *arguments]):
                sys.exit(status)


setup(
    ext_modules=[Extension("gridwarp._C", sources=[])],
    cmdclass={"build_ext": CMakeBuild},
    setup_requires=[] if TORCH else [TORCH_REQUIREMENT],
    # The binary fits one release of torch only.
    install_requires=[f"torch=={TORCH['version'].split('+')[0]}" if TORCH else TORCH_REQUIREMENT],
)
