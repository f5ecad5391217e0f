import re

import pytest
import torch

import gridwarp
from gridwarp._cli import selftest
from tests.support.command import GRIDWARP, printed_by

NO_OPERATORS = {"available_instruction_sets", "build_info", "decompositions", "set_instruction_set"}


def test_every_operator_passes_without_numpy(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ModuleNotFoundError('numpy')")
    printed = printed_by(GRIDWARP, "selftest", PYTHONPATH=tmp_path)
    passed = " ".join(line for line in printed.splitlines() if line.endswith(" ok"))
    names = {name for name in gridwarp.__all__ if callable(getattr(gridwarp, name))}
    assert {name for name in names if not re.search(rf"\b{name}(ed)?\b", passed)} == NO_OPERATORS
    assert torch.__version__ in printed and re.search(r"All \d+ passed", printed)


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        (lambda right, x, flow: right(x, flow + 0.01), "WRONG"),
        (lambda right, x, flow: right(x, flow.detach()) + 0 * flow.sum(), "WRONG"),
        (lambda right, x, flow: right(x, flow[0]), "FAILED with RuntimeError"),
    ],
)
def test_it_finds_a_planted_fault(monkeypatch, capsys, fault, verdict):
    right = gridwarp.warp_flow
    monkeypatch.setattr(gridwarp, "warp_flow", lambda *given: fault(right, *given))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)  # which it switches off
    assert selftest.main(side=16) == 1
    lines = [line for line in capsys.readouterr().out.splitlines() if verdict in line]
    assert lines and all(line.startswith("warp_flow") for line in lines)
