"""The first import for a torch. A mock compiler hands over the glue that is already built."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import gridwarp

# One worker runs them all, so that they share their bytecode.
pytestmark = pytest.mark.xdist_group("glue")
PROGRAM = "import torch, gridwarp; print(gridwarp.resize(torch.ones(1, 1, 2), [3]).sum().item())"


class Site:
    """A copy of the package without prebuilt glue, an empty cache, and the mock."""

    def __init__(self, folder):
        self.package, self.cache = folder / "site/gridwarp", folder / "cache"
        self.compiler, self.calls = folder / "compiler", folder / "calls"
        self.bytecode = folder.parent / "bytecode"
        ignore = shutil.ignore_patterns("prebuilt", "__pycache__")
        shutil.copytree(Path(gridwarp.__file__).parent, self.package, ignore=ignore)
        self.mock()

    def mock(self, then="true"):
        self.compiler.write_text(
            f'#!/bin/sh\ncat >/dev/null\necho "$1" >>{self.calls}\nfor output; do :; done\n'
            f'echo partial >"$output"\n{then}\ncp {gridwarp._C.__file__} "$output"\n'
        )
        self.compiler.chmod(0o755)

    def start(self, program=PROGRAM, **variables):
        settings = {"PYTHONPATH": self.package.parent, "TORCH_EXTENSIONS_DIR": self.cache}
        # Bytecode makes torch quick to import, and must not land in the package.
        settings |= {"PYTHONPYCACHEPREFIX": self.bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        settings |= {"CXX": self.compiler, **variables}
        return subprocess.Popen(
            [sys.executable, "-c", program],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, *program, **variables):
        return self.start(*program, **variables).communicate()

    def error(self, *program, **variables):
        return self.run(*program, **variables)[1].splitlines()[-1]

    def files(self):
        return {path: path.stat().st_mtime_ns for path in self.package.rglob("*")}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_an_old_torch(site):
    error = site.error("import torch; torch.__version__ = '2.9.1'; import gridwarp")
    assert error == "ImportError: gridwarp needs torch 2.11 or newer, but found 2.9.1."


def test_eight_imports_at_once_build_once_and_leave_the_package_alone(site):
    site.mock(then="sleep 1")
    before = site.files()
    outputs, errors = zip(*[p.communicate() for p in [site.start() for _ in range(8)]], strict=True)
    assert set(outputs) == {"3.0\n"}
    (line,) = "".join(errors).splitlines()
    assert line.startswith(f"gridwarp is building its glue for torch {torch.__version__}")
    assert site.calls.read_text().count("-shared") == 1
    assert site.files() == before
    assert site.run(CXX="absent") == ("3.0\n", "")


def test_a_killed_build_is_done_again(site):
    site.mock(then='[ "$1" != -shared ] || sleep 600')
    process = site.start()
    while process.poll() is None and not list(site.cache.glob("**/module")):
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.communicate()[0] == ""
    site.mock()
    assert site.run()[0] == "3.0\n"
    assert not list(site.cache.glob("**/building-*"))


def test_other_sources_torches_and_systems_do_not_share_glue(site):
    site.run()
    site.run(f"import torch; torch.__version__ = '2.99.0'; {PROGRAM}")
    site.run(f"import platform; platform.libc_ver = lambda: ('musl', '1'); {PROGRAM}")
    with (site.package / "csrc/core/problem.h").open("a") as source:
        source.write("\n")
    site.run()
    assert len(list(site.cache.glob("gridwarp/*/_C.*.so"))) == 4


def test_prebuilt_glue_needs_no_compiler_and_no_cache(site, monkeypatch):
    monkeypatch.setenv("CXX", str(site.compiler))
    gridwarp._loader.compiler.prebuild(site.package, Path(torch.__file__).parent)
    assert site.run(CXX="absent") == ("3.0\n", "")
    assert not site.cache.exists()
    error = site.error(f"import torch; torch.__version__ = '2.99.0'; {PROGRAM}", CXX="absent")
    assert error.startswith("ImportError: gridwarp must build its glue for torch 2.99.0")
    assert "install g++" in error
    assert f"torch {torch.__version__.partition('+')[0]}, which needs none" in error


def test_a_failed_build_names_its_cause(site):
    site.mock(then="echo 'x.h:1: fatal error: Python.h: No such file' >&2; exit 1")
    error = site.error()
    assert "failed with 'Python.h: No such file'" in error
    assert "x.h:1" in Path(error.split()[-1].removesuffix(".")).read_text()


def test_a_cache_that_cannot_be_written(site):
    site.cache.touch()
    assert "set TORCH_EXTENSIONS_DIR to a folder that you can write to" in site.error()


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: bytes(len(b))]
)
def test_damaged_glue_is_built_again(site, damage):
    site.run()
    (module,) = site.cache.glob("gridwarp/*/_C.*.so")
    module.write_bytes(damage(module.read_bytes()))
    assert site.run()[0] == "3.0\n"
    assert site.run(CXX="absent") == ("3.0\n", "")


@pytest.mark.parametrize("part", ["cache", "cache/torch_extensions/gridwarp/*", "cache/**/_C.*.so"])
def test_glue_that_another_user_could_replace_is_not_loaded(site, tmp_path, part):
    (tmp_path / "tmp").mkdir()
    unnamed = {"TORCH_EXTENSIONS_DIR": "", "XDG_CACHE_HOME": site.cache, "TMPDIR": tmp_path / "tmp"}

    def folder(**variables):
        return Path(site.run("import gridwarp; print(gridwarp._C.__file__)", **variables)[0])

    assert folder(**unnamed).is_relative_to(site.cache)
    (path,) = tmp_path.glob(part)
    path.chmod(0o777)
    assert folder(**unnamed).is_relative_to(tmp_path / "tmp")
    named = site.cache / "torch_extensions"
    assert folder(TORCH_EXTENSIONS_DIR=named, CXX="absent").is_relative_to(named)
    (tmp_path / "tmp").chmod(0o777)
    assert "other users can write there" in site.error(**unnamed)


def test_an_editable_torch(site):
    """Its Python files lie in the source tree, without the libraries."""
    assert (
        site.run(f"import torch; torch.__file__ = '/source/__init__.py'; {PROGRAM}")[0] == "3.0\n"
    )
