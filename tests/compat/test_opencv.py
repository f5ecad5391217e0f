"""The porting page's tables for OpenCV, against OpenCV."""

import re

import cv2
import pytest
import torch
from torch.testing import assert_close

import gridwarp
from tests.support.project import ROOT

PAGE = (ROOT / "docs/porting.md").read_text()
OPTIONS = {
    flag: eval(f"dict({options})")
    for flag, options in re.findall(r"^\| `((?:INTER|BORDER)_\w+)` \| `(.*?)`", PAGE, re.M)
}
FILL = [0.25, 0.5, 2.0]


def test_the_page_lists_the_flags():
    assert len(OPTIONS) == 3 + 5


@pytest.mark.parametrize("border", [flag for flag in OPTIONS if flag.startswith("BORDER")])
@pytest.mark.parametrize("interpolation", [flag for flag in OPTIONS if flag.startswith("INTER")])
def test_flags(interpolation, border):
    torch.manual_seed(0)
    array = torch.rand(11, 14, 3).numpy()
    image = torch.from_numpy(array).permute(2, 0, 1)[None]
    flag, edges = getattr(cv2, interpolation), {"borderMode": getattr(cv2, border)}
    options = (
        {"pixel_coords": True, "channels_last": True} | OPTIONS[interpolation] | OPTIONS[border]
    )
    if border == "BORDER_CONSTANT":
        edges["borderValue"] = options["fill"] = FILL

    def check(result, expected):
        actual = result[0].permute(1, 2, 0).numpy()
        assert actual.flags.c_contiguous
        assert_close(actual, expected, rtol=0, atol=1e-4)

    x, y = 40 * torch.rand(2, 8, 9) - 13
    check(
        gridwarp.grid_sample(image, torch.stack([x, y], -1)[None], **options),
        cv2.remap(array, x.numpy(), y.numpy(), flag, **edges),
    )
    affine = torch.tensor([[0.613, 0.207, 3.11], [-0.191, 0.523, 4.37], [0, 0, 1]])
    projective = affine + torch.tensor([[0, 0, 0], [0, 0, 0], [0.0103, -0.0051, 0]])
    for warp, matrix, rows in ((cv2.warpAffine, affine, 2), (cv2.warpPerspective, projective, 3)):
        for inverse, theta in ((0, torch.linalg.inv(matrix)), (cv2.WARP_INVERSE_MAP, matrix)):
            check(
                gridwarp.warp_affine(image, theta[None], (12, 17), **options),
                warp(array, matrix[:rows].numpy(), (17, 12), flags=flag | inverse, **edges),
            )
