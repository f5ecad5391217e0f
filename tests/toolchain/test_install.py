"""One quick install, as on a cluster. tests/installs has the others."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import torch

import gridwarp
from tests.support.cuda_build import copy_build
from tests.support.project import ROOT


def test_a_wheel_leaves_the_torch_on_pythonpath_alone(tmp_path, monkeypatch):
    copy_build(tmp_path / "build")
    monkeypatch.setenv("GRIDWARP_BUILD_DIR", str(tmp_path / "build"))
    pip = [sys.executable, "-m", "pip"]
    options = ["--no-build-isolation", "--no-deps", "--wheel-dir", tmp_path]
    subprocess.run([*pip, "wheel", *options, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    metadata = zipfile.Path(wheel, f"gridwarp-{gridwarp.__version__}.dist-info/METADATA")
    requirements = [line for line in metadata.read_text().splitlines() if "Requires-Dist" in line]
    assert requirements == ["Requires-Dist: torch>=2.11"]

    cluster, python = tmp_path / "cluster", tmp_path / "env/bin/python"
    cluster.mkdir()
    for path in Path(torch.__file__).parents[1].iterdir():
        if "gridwarp" not in path.name:
            (cluster / path.name).symlink_to(path)
    venv.create(tmp_path / "env")
    settings = {"env": os.environ | {"PYTHONPATH": str(cluster)}, "cwd": tmp_path, "check": True}
    subprocess.run([python, "-m", "pip", "install", "--no-index", wheel], **settings)
    installed = tmp_path.glob("env/lib/*/site-packages/*.dist-info")
    assert [path.name.partition("-")[0] for path in installed] == ["gridwarp"]
    subprocess.run([python, ROOT / "examples/stereo.py", "--output", "stereo.png"], **settings)
    assert (tmp_path / "stereo.png").exists()
