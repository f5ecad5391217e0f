"""Large results ask for huge pages, unless the environment says not to."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PRINT_FLAGS = """
import re, torch, gridwarp
result = gridwarp.resize(torch.ones(1, 1, 2, 2), [2048, 2048])
middle = result[0, 0, 1024].data_ptr()
mappings = re.findall(r"(?ms)^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", open("/proc/self/smaps").read())
print(*(flags for low, high, flags in mappings if int(low, 16) <= middle < int(high, 16)))
"""


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="no huge pages"
)
@pytest.mark.slow
@pytest.mark.parametrize(("setting", "is_advised"), [(None, True), ("0", False)])
def test_the_advice(setting, is_advised):
    environment = {key: value for key, value in os.environ.items() if key != "GRIDWARP_HUGE_PAGES"}
    if setting is not None:
        environment["GRIDWARP_HUGE_PAGES"] = setting
    flags = subprocess.check_output([sys.executable, "-c", PRINT_FLAGS], env=environment, text=True)
    assert "wr" in flags.split()
    assert ("hg" in flags.split()) == is_advised
