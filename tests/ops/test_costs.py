"""Calls that could take hours or gigabytes, each under a cap on its time and its memory."""

import ctypes
import math
import multiprocessing
import re
import resource
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import gridwarp
from gridwarp.compat import scipy as gs

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork")]
SHAPE = (300, 400, 500)  # of 120 MB in uint16
TURN = np.array([[0.99, 0.1, 0], [-0.1, 0.99, 0.05], [0, -0.05, 1]])


def within(megabytes, call, seconds=120):
    """Runs it in a child that can take only so much more memory. Mapped files do not count."""

    def capped():
        torch.set_num_threads(2)
        # The threads, and the buffers that each keeps.
        for dtype in (torch.float32, torch.float64):
            image, theta = torch.ones(1, 1, 300, 300, dtype=dtype), torch.ones(1, 2, 3)
            gridwarp.warp_affine(image, theta, antialias=True)
        assert_close(theta, theta)  # whose first call imports many modules
        # A program that has freed a large block takes later ones from the heap, with its gaps.
        np.empty(31 << 20, "u1")
        used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
        # What earlier tests have freed would come on top of the cap, so it is used up first.
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_void_p
        cap = used + int(megabytes * 2**20)
        resource.setrlimit(resource.RLIMIT_DATA, [used, cap])
        while malloc(1 << 16):
            pass
        resource.setrlimit(resource.RLIMIT_DATA, [cap, cap])
        call()

    child = multiprocessing.get_context("fork").Process(target=capped)
    child.start()
    child.join(seconds)
    child.kill()
    return child.exitcode == 0


def test_the_caps_hold():
    assert not within(64, lambda: np.ones(80 << 20, "u1"))
    assert not within(64, lambda: torch.ones(80 << 20, dtype=torch.uint8))
    assert not within(64, lambda: sum(range(10**12)), seconds=1)


@pytest.fixture
def mapped(tmp_path):
    """Makes files of zeros, which take no room until they are written."""
    names = (tmp_path / str(number) for number in range(9))
    yield lambda shape=SHAPE, dtype="u2", order="C": np.memmap(
        next(names), dtype, "w+", shape=shape, order=order
    )
    for path in tmp_path.iterdir():
        path.unlink()


WITHOUT_PREFILTER = {
    "shift": lambda m: gs.shift(m(), 1.5, m(), order=1),
    "big-endian": lambda m: gs.shift(m(dtype=">u2"), [1.5, 0, 0], m(dtype=">u2"), order=1),
    "Fortran": lambda m: gs.shift(m(order="F"), 200.5, m(order="F"), order=1, mode="grid-wrap"),
    "complex": lambda m: gs.shift(m((3000, 4000), "c8"), 0.5, m((3000, 4000), "c8"), order=1),
    "a line": lambda m: gs.shift(m((2 * 10**7,)), 0.5, m((2 * 10**7,)), order=1),
    "zoom": lambda m: gs.zoom(m((150, 200, 250)), 2, m(), prefilter=False),
    "shrink": lambda m: gs.zoom(m(), 0.3, order=1),
    "copy": lambda m: gs.zoom(m(), 1, m(dtype="i2")),
    "affine": lambda m: gs.affine_transform(m(), TURN, output=m(), order=1),
    "affine in slabs": lambda m: gs.affine_transform(m(), TURN, output=m(order="F"), order=1),
    "another dtype": lambda m: gs.affine_transform(m(), TURN, output=m((99,) * 3, "f8"), order=0),
    "rotate": lambda m: gs.rotate(m(), 10, (0, 2), False, m(), order=1),
    "few points": lambda m: gs.map_coordinates(m(), np.ones((3, 100)), prefilter=False),
    "big-endian points": lambda m: gs.map_coordinates(m(dtype=">f4"), np.ones((3, 99)), order=1),
    "whole coordinates": lambda m: gs.map_coordinates(m(), m((3, 10**7)), m((10**7,)), order=1),
}


@pytest.mark.parametrize("name", WITHOUT_PREFILTER)
def test_without_a_prefilter_volumes_stay_on_disk(name, mapped):
    assert within(64, lambda: WITHOUT_PREFILTER[name](mapped))


@pytest.mark.parametrize(
    ("scipys_values", "call"),
    [
        (200**3, lambda m: gs.zoom(m((200,) * 3), 1.5, m((300,) * 3))),
        (224**3, lambda m: gs.shift(m((200,) * 3), 0.5, m((200,) * 3, ">f4"), mode="nearest")),
        (200**3, lambda m: gs.affine_transform(m((200,) * 3), TURN, output=m((200,) * 3))),
        (224**3, lambda m: gs.affine_transform(m((200,) * 3, "?"), TURN, mode="nearest")),
        (
            300 * 400,
            lambda m: gs.rotate(m((300, 400, 99)), 10, reshape=False, output=m((300, 400, 99))),
        ),
        (0, lambda m: gs.spline_filter(m((250,) * 3), output=m((250,) * 3, "f4"))),
    ],
)
def test_with_a_prefilter_only_scipys_coefficients_are_held(scipys_values, call, mapped):
    assert within(64 + 8 * scipys_values / 2**20, lambda: call(mapped))


@pytest.mark.parametrize(("mode", "antialias"), [("area", False), ("linear", True)])
@pytest.mark.parametrize("shape", [(2 * 10**7,), (2 * 10**7, 1), (3, 7 * 10**6)])
def test_a_huge_window(mode, antialias, shape):
    signal = torch.ones(1, 1, *shape, requires_grad=True)

    def call():
        result = gridwarp.interpolate(
            signal, [min(n, 3) for n in shape], None, mode, antialias=antialias
        )
        assert_close(result, torch.ones_like(result), rtol=0, atol=1e-7)
        (gradient,) = torch.autograd.grad(result.sum(), signal)
        assert_close(gradient.sum(), result.sum())

    assert within(16 + signal.nbytes / 2**20, call)


@pytest.mark.parametrize("entry", [0, 1, 3])
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("padding", ["zeros", "reflection"])
def test_an_antialiased_warp_through_a_matrix_that_is_not_finite(entry, value, padding):
    volume = torch.rand(2, 1, 64, 64, 64, requires_grad=True)
    theta = torch.stack([64 * torch.eye(3, 4), 1.1 * torch.eye(3, 4)])
    theta[0, 0, entry] = value

    def call():
        smooth = gridwarp.warp_affine(volume, theta, padding_mode=padding, antialias=True)
        assert_close(smooth[0], gridwarp.warp_affine(volume, theta, padding_mode=padding)[0])
        smooth.sum().backward()

    assert within(64, call)


@pytest.mark.parametrize("shift", [9.0, 1e30])
@pytest.mark.parametrize("fill", [0.0, 3.0])
def test_an_antialiased_warp_that_sees_only_the_fill(shift, fill):
    volume = torch.rand(1, 1, 64, 64, 64, requires_grad=True)
    theta = torch.column_stack([60 * torch.eye(3), torch.full([3], 10 * shift)])[None]

    def call():
        result = gridwarp.warp_affine(
            volume, theta, None, "cubic", "constant", fill=fill, antialias=True
        )
        assert (result == fill).all()
        result.sum().backward()

    assert within(64, call)


@pytest.mark.parametrize("theta", [60 * torch.eye(3, 4), torch.tensor([60, 60, 1.0]).diag()])
def test_an_antialiased_warp_that_would_take_hours_is_refused(theta):
    rank = theta.shape[1] - 1
    image = torch.rand(1, 1, *[64 if rank == 3 else 4000] * rank)

    def call():
        with pytest.raises(RuntimeError, match=r"over 2\^34 taps"):
            gridwarp.warp_affine(image, theta[None], padding_mode="reflection", antialias=True)

    assert within(96, call)
