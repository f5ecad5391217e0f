"""The patch's bookkeeping: counts, threads, imports, workers, and the kinds of function."""

import copy
import functools
import importlib
import inspect
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch.utils.data import DataLoader

import gridwarp
from _gridwarp.redirect import redirect
from gridwarp._patch import registry
from tests.support.patch_cases import our_operators

PROBES = {
    "grid_sample": lambda: F.affine_grid(torch.ones(1, 2, 3), [1, 1, 4, 4], False),
    "interpolate": lambda: F.interpolate(torch.ones(1, 1, 4, 4), 3),
    "scipy": lambda: ndimage.zoom(np.ones((4, 4)), 2),
}


def patched(_=None):
    return {name for name, probe in PROBES.items() if our_operators(probe)}


def test_it_takes_every_target_that_is_not_left_out():
    for options in ({}, {"scipy": True}, {"scipy": False}, {"interpolate": False}):
        with gridwarp.patch(**options):
            assert patched() == {name for name in PROBES if options.get(name, True)}
    assert not patched()


def test_a_block_restores_after_an_exception():
    with pytest.raises(KeyError), gridwarp.patch():
        raise KeyError
    assert not patched()


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_target_lasts_until_the_last_patch_that_wants_it_closes(order):
    wanted = [{"grid_sample"}, {"grid_sample", "scipy"}, {"grid_sample", "scipy", "interpolate"}]
    patches = [gridwarp.patch(scipy="scipy" in w, interpolate="interpolate" in w) for w in wanted]
    for number in order:
        patches[number].close()
        patches[number].close()
        wanted[number] = set()
        assert patched() == set.union(*wanted)


def test_threads_patch_and_call_at_once():
    def work(_):
        for _ in range(20):
            with gridwarp.patch():
                assert hasattr(inspect.unwrap(ndimage.zoom), "__code__")
                assert registry.in_force() >= set(PROBES)
                PROBES["scipy"]()
            np.testing.assert_allclose(PROBES["scipy"](), 1)
        return gridwarp.patch()

    finders = list(sys.meta_path)
    with ThreadPoolExecutor(4) as pool:
        left_open = list(pool.map(work, range(4)))
    assert patched() == set(PROBES)
    for patch in left_open:
        patch.close()
    assert (patched(), sys.meta_path) == (set(), finders)


def test_a_patch_that_fails_leaves_nothing_behind(monkeypatch):
    def fail_halfway(module, undo):
        patch_scipy(module, undo)
        raise ZeroDivisionError

    target = importlib.import_module("gridwarp._patch.targets.scipy")
    patch_scipy, finders = target.patch, list(sys.meta_path)
    with monkeypatch.context() as context, pytest.raises(ZeroDivisionError):
        context.setattr(target, "patch", fail_halfway)
        gridwarp.patch()
    assert (patched(), sys.meta_path) == (set(), finders)
    with gridwarp.patch():
        assert patched() == set(PROBES)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_is_refused_at_once_where_it_cannot_run():
    with pytest.raises(RuntimeError, match="cuda=True needs"):
        gridwarp.patch(cuda=True)
    assert not patched()


def test_cuda_kernels_are_not_touched_unless_asked_for():
    gridwarp.patch().close()
    for name in ("grid_sampler_2d", "grid_sampler_3d_backward", "upsample_bilinear2d"):
        rows = torch._C._dispatch_dump(f"aten::{name}").splitlines()
        ours = {row.partition(":")[0] for row in rows if "override.cpp" in row}
        assert {"CPU"} <= ours <= {"CPU", "AutogradCPU"} or torch.cuda.is_available()


@pytest.mark.slow
def test_libraries_are_patched_when_imported_and_never_imported_by_the_patch():
    program = """
import sys, torch, gridwarp
with gridwarp.patch():
    assert not {"scipy", "transformers", "torch._inductor"} & set(sys.modules)
    import numpy, scipy.ndimage as ndimage
    assert type(ndimage.__spec__.loader) is type(ndimage.__loader__) is type(numpy.__loader__)
    with torch.profiler.profile() as profile:
        ndimage.zoom(numpy.ones((4, 4)), 2)
print(any("gridwarp" in event.name for event in profile.events()))
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"True\n"


def test_a_patched_function_looks_as_it_did():
    def looks(f=ndimage.zoom):
        return pickle.dumps(f), f.__doc__, inspect.signature(f), inspect.getsource(f)

    before, attributes = looks(), dict(vars(inspect.unwrap(ndimage.zoom)))
    with gridwarp.patch():
        assert looks() == before
        assert pickle.loads(before[0]) is copy.deepcopy(ndimage.zoom) is ndimage.zoom
    assert (looks(), vars(inspect.unwrap(ndimage.zoom))) == (before, attributes)


def owners():
    """Each has a `floor` that gives 2 for 2.5."""
    one, two = 1, 2

    def with_closure(x, *, times=1):
        return (x // one + two - 2) * times

    class Base:
        def floor(self, x):
            return x // 1

    class WithSuper(Base):
        def floor(self, x):
            return super().floor(x)

    def class_with(floor):
        return type("Owner", (), {"floor": floor})

    return {
        "closure": SimpleNamespace(floor=with_closure),
        "wrapped": SimpleNamespace(floor=functools.wraps(with_closure)(lambda x: with_closure(x))),
        "builtin": SimpleNamespace(floor=math.floor),
        "method": WithSuper,
        "static method": class_with(staticmethod(lambda x: x // 1)),
        "class method": class_with(classmethod(lambda _, x: x // 1)),
        "builtin in a class": class_with(staticmethod(math.floor)),
    }


@pytest.mark.parametrize("kind", owners())
def test_every_kind_of_function_is_redirected_and_restored(kind):
    owner = owners()[kind]
    user = owner() if inspect.isclass(owner) else owner
    held, attribute = user.floor, inspect.getattr_static(owner, "floor")
    with ExitStack() as undo:
        redirect(owner, "floor", lambda original: lambda *given: -original(*given), undo)
        assert user.floor(2.5) == -2
        assert held(2.5) == (2 if "builtin" in kind else -2)
    assert user.floor(2.5) == held(2.5) == 2
    assert inspect.getattr_static(owner, "floor") is attribute


@pytest.mark.slow
def test_a_function_compiles_before_during_and_after_its_redirection():
    def shifted(x, by=1):
        return x + by

    def compiled():
        torch.compiler.reset()
        return torch.compile(lambda x: shifted(x), backend="eager", fullgraph=True)(torch.ones(()))

    assert compiled() == 2
    with ExitStack() as undo:
        redirect(SimpleNamespace(f=shifted), "f", lambda original: lambda x: -original(x), undo)
        assert compiled() == -2
    assert compiled() == 2


@pytest.mark.slow
def test_a_spawned_worker_takes_the_chosen_targets():
    with gridwarp.patch(interpolate=False) as patch:
        options = {"collate_fn": patched, "multiprocessing_context": "spawn"}
        assert list(DataLoader([0], num_workers=1, worker_init_fn=patch, **options)) == [
            {"grid_sample", "scipy"}
        ]


def test_a_pool_that_is_forked_after_our_threads_ran():
    program = """
import multiprocessing, numpy, torch, gridwarp
from scipy import ndimage
torch.set_num_threads(2)
def work(_=None):
    direct = gridwarp.resize(torch.ones(1, 8, 64, 64), [256, 256]).mean().item()
    return round(float(ndimage.zoom(numpy.ones((64, 64, 64)), 1.5).mean()) + direct)
gridwarp.patch()
first = work()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(first, pool.map_async(work, range(2)).get(60), work(), torch.get_num_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"2 [2, 2] 2 2\n"
