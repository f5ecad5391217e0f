import sys
import types

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import gridwarp
from conftest import needs_torchscript

STOCK = (F.grid_sample, F.affine_grid)


def model(image, theta):
    grid = F.affine_grid(theta, [1, 2, 4, 4], align_corners=False)
    return F.grid_sample(image, grid, mode="bicubic", align_corners=False)


def runs_gridwarp(function=model):
    with torch.profiler.profile() as profile:
        function(torch.randn(1, 2, 3, 3), torch.randn(1, 2, 3))
    names = {event.name for event in profile.events()}
    assert (
        ("gridwarp::_sample" in names)
        == ("gridwarp::_affine_grid" in names)
        != ("aten::grid_sampler" in names)
    )
    return "gridwarp::_sample" in names


def test_a_plain_call_stays_on_until_closed():
    handle = gridwarp.patch()
    assert runs_gridwarp()
    handle.close()
    assert not runs_gridwarp()


def test_a_block_restores_after_an_exception():
    with pytest.raises(KeyError), gridwarp.patch():
        assert runs_gridwarp()
        raise KeyError
    assert (F.grid_sample, F.affine_grid) == STOCK


def test_an_inner_block_leaves_the_outer_one_on():
    with gridwarp.patch():
        with gridwarp.patch():
            assert runs_gridwarp()
        assert runs_gridwarp()
    assert not runs_gridwarp()


def test_names_imported_before_and_during_a_patch(monkeypatch):
    module = types.ModuleType("third_party")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    module.early, module.chosen = F.grid_sample, gridwarp.grid_sample
    with gridwarp.patch():
        assert module.early is F.grid_sample is not STOCK[0]
        module.late = F.grid_sample
    assert (module.early, module.late, module.chosen) == (STOCK[0], STOCK[0], gridwarp.grid_sample)


@pytest.mark.parametrize("tool", ["compile", pytest.param("script", marks=needs_torchscript)])
def test_patched_code_scripts_and_compiles(tool):
    tensors = torch.randn(1, 2, 3, 3), torch.randn(1, 2, 3)
    expected = model(*tensors)
    with gridwarp.patch():
        if tool == "script":
            version = torch.jit.script(model)
        else:
            version = torch.compile(model, backend="aot_eager", fullgraph=True)
        assert_close(version(*tensors), expected)
        assert runs_gridwarp(version)
