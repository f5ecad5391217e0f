"""The examples, and the snippets of the docs, run."""

import re
import runpy
import subprocess
import sys

import pytest
import torch

from tests.support.project import ROOT


@pytest.mark.parametrize(
    "name", ["stereo", "registration", "spatial_transformer", "feature_grid", "brain", "nifti"]
)
def test_example_writes_a_picture(name, tmp_path, monkeypatch):
    picture = tmp_path / "picture.png"
    steps = [] if name in ("stereo", "brain", "nifti") else ["--steps", "3"]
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
        # Rounding to integers can turn the boilerplate's error into a whole step.
        torch.testing.assert_close(
            after, before, rtol=0, atol=1 if after.dtype == torch.uint8 else 1e-4
        )


GROUNDING_DINO = """
from groundingdino import _C

def layer(*arguments):
    return multi_scale_deformable_attn_pytorch(*arguments)
"""


def test_the_snippets_of_deformable_attention(tmp_path):
    """GroundingDINO is a mock here, with the two names that the real one looks up."""
    folder = tmp_path / "groundingdino/models/GroundingDINO"
    folder.mkdir(parents=True)
    (folder / "ms_deform_attn.py").write_text(GROUNDING_DINO)
    text = (ROOT / "docs/attention.md").read_text()
    checks = """
from MultiScaleDeformableAttention import ms_deform_attn_backward
assert ms_deform_attn._C.ms_deform_attn_backward is ms_deform_attn_backward
assert ms_deform_attn.layer(value, torch.tensor(shapes), locations, weights).equal(result)
"""
    program = "".join(re.findall(r"```python\n(.*?)```", text, re.S)) + checks
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
