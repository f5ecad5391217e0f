import copy
import inspect
import pickle
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils.data import DataLoader

import gridwarp
from calls import Wrapper
from conftest import needs_torchscript

STOCK = (F.grid_sample, F.affine_grid, F.interpolate)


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
    assert not runs_gridwarp()


def test_an_inner_block_leaves_the_outer_one_on():
    with gridwarp.patch():
        with gridwarp.patch():
            assert runs_gridwarp()
        assert runs_gridwarp()
    assert not runs_gridwarp()


def test_references_follow_the_patch():
    held = partial(F.grid_sample, align_corners=False), partial(F.affine_grid, align_corners=False)

    def closure(image, theta):
        return held[0](image, held[1](theta, [1, 2, 4, 4]))

    with gridwarp.patch():
        assert runs_gridwarp(closure)
    assert not runs_gridwarp(closure)


@pytest.mark.parametrize("function", STOCK)
def test_a_patched_function_is_still_stocks(function):
    def looks():
        described = function.__doc__, inspect.signature(function), inspect.getsource(function)
        return getattr(F, function.__name__), pickle.dumps(function), *described

    before, attributes = looks(), dict(vars(function))
    with gridwarp.patch(interpolate=True):
        assert looks() == before
        assert pickle.loads(before[1]) is copy.deepcopy(function) is function
    assert (looks(), vars(function)) == (before, attributes)


def test_handlers_of_stocks_functions_are_called():
    seen = []

    class Subclass(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), keywords=None):
            seen.append(function)
            return super().__torch_function__(function, types, arguments, keywords)

    class Mode(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            seen.append(function)
            return function(*arguments, **(keywords or {}))

    def longer(*tensors):
        return F.interpolate(model(*tensors), 3)

    with gridwarp.patch(interpolate=True):
        assert runs_gridwarp(lambda *tensors: longer(*(t.as_subclass(Subclass) for t in tensors)))
        with Mode():
            assert runs_gridwarp(longer)
    assert [seen.count(function) for function in STOCK] == [2, 2, 2]


def test_a_function_that_someone_else_has_replaced(monkeypatch):
    monkeypatch.setattr(F, "grid_sample", theirs := partial(F.grid_sample))
    with gridwarp.patch(), gridwarp.patch():
        assert runs_gridwarp()
    assert F.grid_sample is theirs


def test_what_stock_cannot_do_works_and_can_be_recorded():
    def function(image, grid):
        return F.grid_sample(image, grid, "bicubic", "circular")

    tensors = torch.randint(99, (2, 3, 4, 5), dtype=torch.uint8), torch.randn(1, 6, 2)
    with gridwarp.patch():
        program = torch.export.export(Wrapper(function), tensors).module()
        results = function(*tensors), program(*tensors)
    assert_close(results, (gridwarp.grid_sample(*tensors, "bicubic", "circular"),) * 2)


def enlarged(image, theta):
    return F.interpolate(model(image, theta), scale_factor=2.0)


RECORDERS = {
    "export": lambda tensors: torch.export.export(Wrapper(enlarged), tensors).module(),
    "strict": lambda tensors: torch.export.export(Wrapper(enlarged), tensors, strict=True).module(),
    "trace": lambda tensors: torch.jit.trace(enlarged, tensors),
    "script": lambda tensors: torch.jit.script(enlarged),
}


@pytest.mark.parametrize(
    "tool",
    ["export", "strict", *(pytest.param(t, marks=needs_torchscript) for t in ("trace", "script"))],
)
def test_a_recorded_program_needs_no_gridwarp(tool):
    tensors = torch.randn(1, 2, 3, 3), torch.randn(1, 2, 3)
    with gridwarp.patch(interpolate=True):
        program = RECORDERS[tool](tensors)
        with torch.profiler.profile() as profile:
            actual = program(*tensors)
    assert not any("gridwarp" in event.name for event in profile.events())
    assert_close(actual, enlarged(*tensors))


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_compiled_code_keeps_our_kernels_whatever_the_caches_hold(backend):
    def compiled():
        torch.compiler.reset()
        function = torch.compile(model, backend=backend, fullgraph=True)
        tensors = torch.randn(1, 2, 3, 3), torch.randn(1, 2, 3)
        assert_close(function(*tensors), model(*tensors))
        with torch.profiler.profile() as profile:
            function(*tensors)
        return {"gridwarp::_sample", "gridwarp::_affine_grid"} <= {e.name for e in profile.events()}

    assert not compiled()
    with gridwarp.patch():
        assert compiled()
    assert not compiled()


def operators_of_a_worker(_):
    with torch.profiler.profile() as profile:
        enlarged(torch.randn(1, 2, 3, 3), torch.randn(1, 2, 3))
    return {event.name for event in profile.events()}


def test_a_spawned_worker_takes_the_chosen_patches():
    with gridwarp.patch(interpolate=True) as patch:
        options = {"collate_fn": operators_of_a_worker, "multiprocessing_context": "spawn"}
        (names,) = DataLoader([0], num_workers=1, worker_init_fn=patch, **options)
    assert {"gridwarp::_sample", "gridwarp::interpolate"} <= names
