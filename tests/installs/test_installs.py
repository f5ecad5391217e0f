"""Installs as users do, outside the checkout, from what `./run wheel` left in dist/ and from HEAD.

`./run installs` runs this. It fetches several torches, and needs micromamba. For torch's CPU build,
pip must know PyTorch's own index, as through PIP_EXTRA_INDEX_URL.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OLD, NEWER = "2.11.0", "2.14.1"
BUILDING = "gridwarp is building its glue"
CHECK = """
import torch, gridwarp
image, grid = torch.randn(2, 3, 8, 9, requires_grad=True), torch.randn(2, 4, 5, 2)
functions = gridwarp.grid_sample, torch.nn.functional.grid_sample
both = [function(image, grid, align_corners=True) for function in functions]
torch.testing.assert_close(*[(r, torch.autograd.grad(r.sum(), image)) for r in both])
print("torch", torch.__version__, gridwarp.__file__)
"""


class Environment:
    def __init__(self, folder, shared):
        self.folder, self.prefix = folder, folder / ".venv"
        self.python = self.prefix / "bin/python"
        dropped = ("PYTHONPATH", "VIRTUAL_ENV", "GRIDWARP_BUILD_DIR")
        self.variables = {name: v for name, v in os.environ.items() if name not in dropped}
        # The tests share their caches, as one user's environments do.
        self.variables |= {
            "TORCH_EXTENSIONS_DIR": str(shared / "glue"),
            "PIP_CACHE_DIR": str(shared / "pip"),
            "GRIDWARP_CUDA": "OFF",
        }

    def run(self, *command, **variables):
        """All that it printed."""
        process = subprocess.run(
            command,
            cwd=self.folder,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert process.returncode == 0, process.stdout
        return process.stdout

    def create(self, *packages):
        self.run("uv", "venv", "--seed", "--python", sys.executable)
        if packages:
            self.uv(*packages)

    def uv(self, *arguments):
        self.run("uv", "pip", "install", "--python", self.python, *arguments)

    def pip(self, *arguments):
        return self.run(self.python, "-m", "pip", "install", "--no-compile", *arguments)

    def works_with(self, version):
        printed = self.run(self.python, "-c", CHECK)
        assert f"torch {version}" in printed
        assert str(self.prefix) in printed

    def stereo(self, **variables):
        self.uv("matplotlib", "scikit-image")
        shutil.copytree(ROOT / "examples", self.folder, dirs_exist_ok=True)
        printed = self.run(self.python, "stereo.py", "--output", "stereo.png", **variables)
        assert (self.folder / "stereo.png").exists()
        return printed


@pytest.fixture
def user(tmp_path, tmp_path_factory):
    yield Environment(tmp_path, tmp_path_factory.getbasetemp())
    shutil.rmtree(tmp_path)  # gigabytes


@pytest.fixture(scope="module")
def wheel():
    (path,) = ROOT.glob("dist/*-manylinux*.whl")
    return path


@pytest.fixture(scope="module", params=["wheel", "sdist", "git"])
def source(request, wheel):
    (sdist,) = ROOT.glob("dist/*.tar.gz")
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
    urls = {"wheel": wheel.as_uri(), "sdist": sdist.as_uri()}
    return f"gridwarp @ {urls.get(request.param, f'git+{ROOT.as_uri()}@{commit}')}"


def test_uv_beside_an_older_torch(user, source):
    user.create(f"torch=={OLD}")
    user.uv(source)
    user.works_with(OLD)
    command = user.prefix / "bin/gridwarp"
    assert re.search(r"All \d+ passed", user.run(command, "selftest"))
    resize = "import torch; torch.nn.Upsample(256, mode='bicubic')(torch.rand(1, 3, 64, 64))"
    assert "compared calls agree" in user.run(command, "check", user.python, "-c", resize)


def test_uv_sync_in_a_project_that_pins_torch(user, source):
    python = "{}.{}".format(*sys.version_info)
    (user.folder / "pyproject.toml").write_text(
        f"""
        [project]
        name = "theirs"
        version = "1"
        requires-python = "=={python}.*"
        dependencies = ["torch=={OLD}", "{source}"]
        """
    )
    user.run("uv", "sync", "--python", sys.executable)
    user.works_with(OLD)


def test_upgrading_torch_and_then_installing_again_from_pips_cache(user, source):
    user.create(f"torch=={OLD}")
    user.pip(source)
    user.works_with(OLD)
    user.uv(f"torch=={NEWER}")
    user.works_with(NEWER)
    user.run(user.python, "-m", "pip", "uninstall", "--yes", "gridwarp")
    assert not list(user.prefix.glob("lib/*/site-packages/*gridwarp*"))
    user.pip(source)
    user.works_with(NEWER)


def test_pip_with_a_pinned_torch_in_an_empty_environment(user, source):
    user.create()
    user.pip(f"torch=={OLD}", source)
    user.works_with(OLD)


def test_torch_on_pythonpath(user, source):
    user.create()
    user.uv("--target", "cluster", f"torch=={OLD}")
    user.variables["PYTHONPATH"] = str(user.folder / "cluster")
    user.pip(source)
    assert not list(user.prefix.glob("lib/*/site-packages/torch*"))
    user.works_with(OLD)


def test_conda_forge(user, source):
    packages = ["python={}.{}".format(*sys.version_info), "pytorch-cpu", "pip"]
    user.run("micromamba", "create", "--yes", "-p", user.prefix, "-c", "conda-forge", *packages)
    assert "Successfully installed gridwarp" in (printed := user.pip(source))
    assert "Uninstalling" not in printed
    user.works_with("2.")
    user.stereo()


@pytest.mark.parametrize("torch", [f"torch=={OLD}", f"torch=={NEWER}", "torch"])
def test_the_wheel_needs_no_compiler(user, wheel, torch):
    user.create(torch, wheel)
    assert BUILDING not in user.stereo(CXX="absent", TORCH_EXTENSIONS_DIR="empty")


def test_the_wheel_needs_no_compiler_for_a_cpu_build(user, wheel):
    user.create()
    user.pip("torch==2.13.0+cpu", wheel)
    assert BUILDING not in user.stereo(CXX="absent", TORCH_EXTENSIONS_DIR="empty")


def test_the_wheel_builds_glue_for_another_torch_once(user, wheel):
    user.create("torch==2.12.0", wheel)
    assert user.stereo().count(BUILDING) == 1
    assert BUILDING not in user.stereo(CXX="absent")
