"""compat.scipy against SciPy itself."""

import inspect
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st
from scipy import ndimage

from gridwarp.compat import scipy as ours
from tests.support.memory import scratch_bytes
from tests.support.project import examples
from tests.support.scipy_cases import FUNCTIONS, LAYOUTS, MODES, Call, in_layout, random_call

seeds = st.integers(0, 2**31)
fewer = examples(1 / 4)
IMAGE = np.arange(20.0).reshape(4, 5)
TURN = np.array([[0.9, 0.1, 0], [-0.1, 0.9, 0.2], [0, -0.2, 1]])


@pytest.mark.parametrize("function", FUNCTIONS)
@given(seed=seeds)
def test_random_calls_equal_scipys(function, seed):
    call = random_call(seed, [function])
    note(repr(call))
    call.check(call.run(ours))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", range(6))
def test_volumes_large_enough_for_threads_equal_scipys(order, mode):
    torch.set_num_threads(3)
    volume = np.random.default_rng(0).normal(0, 300, (21, 30, 37)).astype(["f4", "i2"][order % 2])
    input = in_layout(volume, LAYOUTS[1 + MODES.index(mode) % 3])
    options = {"order": order, "mode": mode, "cval": 2.5}
    for function, *arguments in [("zoom", 1.3), ("affine_transform", TURN, [-3.1, 2.3, 4.7])]:
        call = Call(function, input, arguments, options)
        call.check(call.run(ours))


@fewer
@given(seeds)
def test_layout_changes_no_bit(seed):
    call = random_call(seed)
    note(repr(call))
    clean = np.array(call.input, call.input.dtype.name, order="C")
    expected = replace(call, input=clean).run(ours)
    for layout in LAYOUTS:
        actual = replace(call, input=in_layout(clean, layout)).run(ours)
        np.testing.assert_array_equal(actual, expected, layout)


@fewer
@given(seeds)
def test_a_tensor_gives_a_tensor(kernels, seed):
    call = random_call(seed)
    note(repr(call))
    call.input = np.array(call.input, call.input.dtype.name, order="C")
    actual = replace(call, input=torch.from_numpy(call.input).to(kernels)).run(ours)
    assert actual.device.type == kernels
    call.check(actual.cpu().numpy())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [1, 2, 3])
def test_gradients(device, order, mode):
    options = {"order": order, "mode": mode, "cval": 0.5}

    def check(function, *shapes):
        tensors = [torch.randn(s, dtype=torch.float64, device=device) for s in ((4, 5), *shapes)]
        tensors = [tensor.requires_grad_() for tensor in tensors]
        for checker in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
            assert checker(function, tensors, fast_mode=True, nondet_tol=1e-12 * (device != "cpu"))

    check(lambda x, at: ours.map_coordinates(x, 2 * at + 1, **options), (2, 6))
    check(lambda x, m, at: ours.affine_transform(x, m, at, **options), (2, 2), (2,))
    check(lambda x, by: ours.shift(x, by, **options), (2,))
    check(lambda x: ours.shift(x, [0.4, -1.7], **options))
    check(lambda x: ours.zoom(x, 1.5, **options))
    check(lambda x: ours.rotate(x, 25, **options))
    check(lambda x: ours.spline_filter(x, order + 1, mode=mode))


@pytest.mark.parametrize("layout", ["fortran", "permuted", "backwards", "strided", "mapped"])
@pytest.mark.parametrize("order", [0, 1])
def test_no_array_is_copied_to_reorder_it(tmp_path, order, layout):
    volume = in_layout(np.ones((60, 70, 80), "i2"), layout)
    if layout == "mapped":
        np.save(tmp_path / "volume.npy", np.asfortranarray(volume))
        volume = np.load(tmp_path / "volume.npy", mmap_mode="r")
    tracemalloc.start()
    by_torch = scratch_bytes(lambda: ours.affine_transform(volume, TURN, order=order))
    tracemalloc.reset_peak()
    result = ours.affine_transform(volume, TURN, order=order)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert max(by_torch, peak - held) < result.nbytes / 8


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [0, 1, 3])
def test_positions_one_rounding_from_a_seam(order, mode):
    for length in (2, 7, 30, 50):
        seams = (length - 1.0) * np.array([-1, 0, 1])
        positions = np.concatenate([seams, *(np.nextafter(seams, to) for to in (-99, 99))])
        options = {"order": order, "mode": mode}
        call = Call("map_coordinates", np.arange(1.0, length + 1), [positions[None]], options)
        call.check(call.run(ours))


def test_output_is_written_in_place_even_over_the_input():
    image, spare = IMAGE.copy(), np.zeros((5, 4), "i2").T[::-1]
    expected = ndimage.shift(IMAGE, 0.3)
    assert ours.shift(image, 0.3, output=spare) is spare
    assert ours.shift(image, 0.3, output=image) is image
    np.testing.assert_allclose(image, expected, atol=1e-12)
    np.testing.assert_array_equal(spare, ndimage.shift(IMAGE, 0.3, output="i2"))


def test_integers_round_half_away_from_zero():
    assert ours.map_coordinates([0, 1, 0, -1, -4], [[0.5, 2.5, 3.5]], order=1).tolist() == [
        1,
        -1,
        -3,
    ]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signatures_are_scipys(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert described(ours) == described(ndimage)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.zoom(IMAGE, 2, order=6),
        lambda m: m.zoom(IMAGE, 2, mode="edge"),
        lambda m: m.zoom(IMAGE, [2, 2, 2]),
        lambda m: m.zoom(IMAGE, -1),
        lambda m: m.zoom(3.0, 2),
        lambda m: m.zoom(IMAGE.astype("f2"), 2),
        lambda m: m.shift(IMAGE, 1, output=np.zeros((2, 2))),
        lambda m: m.shift(IMAGE + 0j, 1, output=np.zeros((4, 5))),
        lambda m: m.spline_filter(IMAGE, 6),
        lambda m: m.rotate(IMAGE[0], 30),
        lambda m: m.rotate(IMAGE, 30, (0, 2)),
        lambda m: m.map_coordinates(IMAGE, np.zeros((3, 2))),
        lambda m: m.map_coordinates(IMAGE, [1, 2]),
        lambda m: m.affine_transform(IMAGE, np.ones((3, 3))),
        lambda m: m.affine_transform(IMAGE, np.ones((3, 2))),
        lambda m: m.affine_transform(IMAGE, np.eye(2), [1, 2, 3]),
    ],
)
def test_refusals_are_scipys(call):
    with pytest.raises((RuntimeError, ValueError)) as theirs:
        call(ndimage)
    with pytest.raises(theirs.type, match="gridwarp: "):
        call(ours)


def test_four_axes_are_refused_by_name():
    arguments = np.random.default_rng(0).random((3, 3, 3, 3)), np.eye(4) + 0.1
    with pytest.raises(NotImplementedError, match="takes up to three axes, but got 4"):
        ours.affine_transform(*arguments)


def test_gridwarp_does_not_need_scipy():
    program = (
        "import sys; sys.modules['scipy'] = None; import gridwarp; gridwarp.patch();"
        "print(gridwarp.compat.scipy.zoom([1, 3], 1.5, order=1))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[1 2 3]\n"
