"""Compiles the glue, which is all C++ that names torch, for one torch and this Python.

setup.py runs this file too, so it imports neither torch nor the rest of the package.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

MODULE_FILE = f"_C{sysconfig.get_config_var('EXT_SUFFIX')}"
# CMakeLists.txt gives the reasons for the last one, and for the first of Linux.
_FLAGS = "-std=c++20 -O2 -DNDEBUG -w -fPIC -fvisibility=hidden -fno-delete-null-pointer-checks"


class System(NamedTuple):
    library_suffix: str
    compile_flags: str
    # Their path leads from a prebuilt module to the kernels, for tools that inspect a wheel.
    link_flags: str

    def library(self, folder: Path, name: str) -> Path:
        return folder / f"lib{name}{self.library_suffix}"


LINUX = System(".so", "-fstack-clash-protection", "-s -Wl,-rpath,$ORIGIN/../..")
# Python's own functions are in its executable.
MACOS = System(".dylib", "", "-Wl,-x -undefined dynamic_lookup -Wl,-rpath,@loader_path/../..")
SYSTEM = MACOS if sys.platform == "darwin" else LINUX


def release_name(version: str, commit: str) -> str:
    """The CPU and CUDA builds of a commit share their glue. conda's builds name no commit."""
    return f"torch-{version.partition('+')[0]}-{commit[:8]}"


def find_compiler() -> list[str] | None:
    command = shlex.split(os.environ.get("CXX") or "c++")
    return command if shutil.which(command[0]) else None


def _run(command: list[str], source: str, log: Path) -> None:
    process = subprocess.run(command, input=source.encode(), capture_output=True)
    if process.returncode != 0:
        printed = process.stderr.decode(errors="replace")
        log.write_text(f"{shlex.join(command)}\n{printed}")
        cause = re.search(r"error: (.*)", printed)
        raise ImportError(
            f"gridwarp could not build its glue, as {command[0]} failed with "
            f"'{cause[1] if cause else process.returncode}': it needs Python's headers and g++ 12 "
            f"or clang 19, or newer ones, which CXX can name. The whole output is in {log}."
        )


def compile_glue(
    compiler: list[str], package: Path, torch_root: Path, target: Path, system: System = SYSTEM
) -> None:
    """`target` appears whole or not at all, even if the machine fails."""
    sources, log = package / "csrc", target.with_name("failure.log")
    # conda's package only links to the libraries, and the headers lie beside the real ones.
    headers = system.library(torch_root / "lib", "c10").resolve().parents[1] / "include"
    includes = [sources, sources / "include", headers, headers / "torch/csrc/api/include"]
    flags = [*_FLAGS.split(), *system.compile_flags.split()]
    flags += [f"-I{path}" for path in (*includes, sysconfig.get_path("include"))]

    with TemporaryDirectory(dir=target.parent, prefix="building-") as work:
        # Parsing torch's headers takes longer than any file, so each folder is one unit.
        def compile_folder(name: str) -> str:
            files = sorted(path.relative_to(sources) for path in (sources / name).rglob("*.cpp"))
            unit = "".join(f"#include <{path}>\n" for path in files)
            _run([*compiler, *flags, "-c", "-xc++", "-", "-o", f"{work}/{name}.o"], unit, log)
            return f"{work}/{name}.o"

        with ThreadPoolExecutor() as pool:
            objects = list(pool.map(compile_folder, ("ops", "python")))
        libraries = [f"-L{torch_root / 'lib'}", "-ltorch_python", "-ltorch_cpu", "-lc10"]
        libraries += [f"-L{package}", "-lgridwarp_kernels", *system.link_flags.split()]
        _run([*compiler, "-shared", *objects, *libraries, "-o", f"{work}/module"], "", log)
        os.chmod(f"{work}/module", 0o755)  # whatever the umask, no one else may change it
        with open(f"{work}/module", "rb") as module:
            os.fsync(module.fileno())
        os.replace(f"{work}/module", target)


def prebuild(package: Path, torch_root: Path) -> None:
    """Adds the glue for the torch in `torch_root` to a package that is being built."""
    about = runpy.run_path(str(torch_root / "version.py"))
    folder = package / "prebuilt" / release_name(about["__version__"], about["git_version"])
    folder.mkdir(parents=True, exist_ok=True)
    compile_glue(find_compiler() or ["c++"], package, torch_root, folder / MODULE_FILE)
