"""The table for torchvision in docs/porting.md, and its transforms under the patch."""

import math

import pytest
import torch
from torch.testing import assert_close
from torchvision.transforms import InterpolationMode, v2

import gridwarp
from tests.support.project import porting_table


@pytest.mark.parametrize(("theirs", "ours"), porting_table("torchvision"))
def test_the_porting_table(theirs, ours):
    names = {"x": torch.rand(2, 3, 14, 19), "H": 14, "W": 19, "h": 5, "w": 8, "degrees": 23}
    names |= {"cos": math.cos(math.radians(23)), "sin": math.sin(math.radians(23))}
    names |= {"displacement": 0.2 * torch.randn(1, 14, 19, 2), "tensor": torch.tensor}
    expected = eval(theirs, {**vars(v2.functional), **InterpolationMode.__members__, **names})
    assert_close(eval(ours, vars(gridwarp) | names), expected)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_a_random_resized_crop_under_the_patch(dtype):
    photo = torch.randint(256, (3, 120, 160)).to(dtype)

    def crop():
        torch.manual_seed(0)
        return v2.RandomResizedCrop(32)(photo)

    expected = crop()
    with gridwarp.patch(), torch.profiler.profile() as profile:
        assert_close(crop(), expected, rtol=0, atol=0 if dtype == torch.uint8 else 1e-3)
    is_taken = "gridwarp::_resize" in {event.name for event in profile.events()}
    assert is_taken == dtype.is_floating_point
