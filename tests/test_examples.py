"""The examples, and the snippets of the docs, run."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "name", ["stereo", "registration", "spatial_transformer", "feature_grid", "brain"]
)
def test_example_writes_a_picture(name, tmp_path, monkeypatch):
    picture = tmp_path / "picture.png"
    steps = [] if name in ("stereo", "brain") else ["--steps", "3"]
    monkeypatch.setattr(sys, "argv", [name, "--output", str(picture), *steps])
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("page", "count"), [("recipes", 15), ("medical", 8)])
def test_each_recipe_gives_the_same_before_and_after(page, count):
    text = (ROOT / f"docs/{page}.md").read_text().partition("# Recipes")[2]
    setup, *recipes = re.findall(r"```python\n(.*?)```", text, re.S)
    assert len(recipes) >= count
    for recipe in recipes:
        names = {}
        exec(setup + recipe, names)
        before, after = torch.as_tensor(names["before"]), names["after"]
        # Rounding to integers can turn the glue's error into a whole step.
        torch.testing.assert_close(
            after, before, rtol=0, atol=1 if after.dtype == torch.uint8 else 1e-4
        )


def test_the_snippets_of_deformable_attention(monkeypatch):
    name = "MultiScaleDeformableAttention"
    monkeypatch.setitem(sys.modules, name, None)
    text = (ROOT / "docs/attention.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    assert callable(sys.modules[name].ms_deform_attn_backward)


def test_cpp_program_without_python(tmp_path):
    """Reuses the objects in GRIDWARP_BUILD_DIR, where `./run` has built the package."""

    def cmake(*arguments):
        subprocess.run(["cmake", *arguments], check=True)

    library, prefix, example = (
        os.environ.get("GRIDWARP_BUILD_DIR", tmp_path / "library"),
        tmp_path / "prefix",
        tmp_path / "example",
    )
    cmake(
        "-GNinja",
        "-S",
        ROOT,
        "-B",
        library,
        "-DGRIDWARP_PYTHON=OFF",
        f"-DTORCH_ROOT={torch.__path__[0]}",
    )
    cmake("--build", library)
    cmake("--install", library, "--prefix", prefix)
    cmake("-GNinja", "-S", ROOT / "examples/cpp", "-B", example, f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", example)
    program = example / "example"
    assert "match" in subprocess.check_output(
        [program, ROOT / "tests/fixtures/every_operator.pt"], text=True
    )
    assert "python" not in re.sub(r"=>.*", "", subprocess.check_output(["ldd", program], text=True))
