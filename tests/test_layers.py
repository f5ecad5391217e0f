"""The folders of csrc/cpu are layers: a file includes only its own and those below it."""

import re
from pathlib import Path

CPU = Path(__file__).parents[1] / "csrc" / "cpu"
# From the bottom. The operators at the top have no folder.
LAYERS = [
    "simd",
    "tile",
    "locate",
    "loops",
    "plan",
    "resize",
    "labels",
    "attention",
    "antialias",
    ".",
]


def test_includes_point_downwards():
    def layer(path):
        return LAYERS.index(str(Path(path).parent))

    includes = [
        (path.relative_to(CPU), included)
        for path in CPU.rglob("*.*")
        for included in re.findall(r'#include "cpu/(.*)"', path.read_text())
    ]
    assert includes
    assert [(path, included) for path, included in includes if layer(included) > layer(path)] == []
