"""The folders are layers: a file includes only its own, and those below it."""

import re

import pytest

from tests.support.project import ROOT

CSRC = ROOT / "csrc"
# From the bottom. Folders of one layer do not include each other.
LAYERS = {
    "cpu": [
        *(["simd"], ["tile"], ["locate"], ["loops"], ["plan"], ["labels"]),
        ["sample", "resize", "lines", "attention", "antialias"],
    ],
    "ops": [["common"], ["resize", "sample"], ["attention", "convolution"]],
}


@pytest.mark.parametrize("top", LAYERS)
def test_includes_point_downwards(top):
    height = {folder: i for i, layer in enumerate(LAYERS[top]) for folder in layer}
    pairs = {
        (path.parent.name, included)
        for path in (CSRC / top).glob("*/*.*")
        for included in re.findall(rf'#include "{top}/(\w+)/', path.read_text())
    }
    assert pairs
    assert [(a, b) for a, b in pairs if a != b and height[b] >= height[a]] == []
