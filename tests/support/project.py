"""The checkout, and what this build and this torch can do."""

import math
import re
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import gridwarp

ROOT = Path(__file__).parents[2]
needs_cuda = pytest.mark.skipif(
    not (torch.cuda.is_available() and gridwarp.build_info()["cuda"]),
    reason="needs a GPU and a CUDA build of gridwarp",
)
HAS_TORCHSCRIPT = hasattr(torch.jit, "load")
needs_torchscript = pytest.mark.skipif(not HAS_TORCHSCRIPT, reason="this torch has no TorchScript")


def examples(share):
    """Gives a property this share of the usual number of random calls, and at least one."""
    return settings(max_examples=math.ceil(share * settings().max_examples))


def porting_table(section):
    """The rows of two pieces of code in a section of docs/porting.md, without the table's head."""
    text = (ROOT / "docs/porting.md").read_text()
    text = text.partition(f"## {section}\n")[2].partition("\n## ")[0].partition("|---")[2]
    rows = re.findall(r"^\| `([^`]*)` \| `([^`]*)` \|$", text, re.M)
    assert rows
    return rows
