"""The table for torchvision in docs/porting.md, and its operators beside ours."""

import math
import re

import pytest
import torch
from torch.testing import assert_close
from torchvision import ops
from torchvision.transforms import InterpolationMode, v2

import gridwarp
from tests.support.convolution_cases import random_convolution, result_and_gradients
from tests.support.project import ROOT, porting_table


@pytest.mark.parametrize(("theirs", "ours"), porting_table("torchvision"))
def test_the_porting_table(theirs, ours):
    names = {"x": torch.rand(2, 3, 14, 19), "H": 14, "W": 19, "h": 5, "w": 8, "degrees": 23}
    names |= {"cos": math.cos(math.radians(23)), "sin": math.sin(math.radians(23))}
    names |= {"displacement": 0.2 * torch.randn(1, 14, 19, 2), "tensor": torch.tensor}
    expected = eval(theirs, {**vars(v2.functional), **InterpolationMode.__members__, **names})
    assert_close(eval(ours, vars(gridwarp) | names), expected)


@pytest.mark.parametrize("seed", range(150))
def test_deform_conv2d(seed):
    call = random_convolution(seed, ranks=[2])
    assert_close(*(result_and_gradients(f.deform_conv2d, call) for f in (gridwarp, ops)))


@pytest.mark.parametrize("ratio", [1, 2, 3])
def test_the_recipe_for_roi_align(ratio):
    text = (ROOT / "docs/recipes.md").read_text()
    setup, *recipes = re.findall(r"```python\n(.*?)```", text, re.S)
    exec(setup + next(recipe for recipe in recipes if "def roi_align" in recipe), names := {})
    features, corners = torch.rand(1, 5, 20, 30), torch.rand(40, 2, 2) * torch.tensor([30, 20])
    boxes = corners.sort(1).values.flatten(1)
    expected = ops.roi_align(features, [boxes], (7, 5), sampling_ratio=ratio, aligned=True)
    assert_close(names["roi_align"](features, boxes, (7, 5), ratio), expected)
