"""compat.scipy on flat, offset and large data, at lost points, and in forward mode."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch.testing import assert_close

from gridwarp.compat import _arrays, _resampling
from gridwarp.compat import scipy as ours
from tests.support.project import examples
from tests.support.scipy_cases import FUNCTIONS, LAYOUTS, MODES, in_layout, random_call

seeds = st.integers(0, 2**31)
SAMPLERS = [name for name in FUNCTIONS if name != "spline_filter"]


@given(seeds, st.sampled_from([1.0, 7.0, 255.0, 0.1, 1e-34, 3e37]))
def test_a_flat_float32_region_stays_exactly_flat(seed, value):
    call = random_call(seed, SAMPLERS, ["f4"])
    call = replace(call, input=np.full_like(call.input, value))
    call.options |= {"cval": float(np.float32(value)), "output": None}
    np.testing.assert_array_equal(call.run(ours), np.float32(value))


def test_a_mask_gets_no_holes():
    assert ours.zoom(np.ones((100, 100), "f4"), 1.7).astype("u1").all()


@given(seeds, st.sampled_from([(1000, 1), (0, 1e-34), (0, 1e36)]))
def test_float32_is_scipys_to_the_last_bit_or_so(seed, offset_and_scale):
    offset, scale = offset_and_scale
    call = random_call(seed, SAMPLERS, ["f4"])
    call = replace(call, input=(offset + scale * abs(call.input)).astype("f4"))
    call.options |= {"output": "f4", "cval": offset}
    np.testing.assert_allclose(call.run(ours), call.expected(), rtol=2.4e-7, atol=1e-12 * scale)


@pytest.mark.parametrize("order", range(2, 6))
def test_a_float32_spline_filter_is_rounded_after_each_axis_as_scipys_is(order):
    """On axes of a few pixels, values lie on ties, which the last bit of a double decides."""
    image = 1000 + np.random.default_rng(0).random((20, 21, 22), "f4")
    np.testing.assert_array_equal(*(m.spline_filter(image, order, "f4") for m in (ours, ndimage)))


@pytest.mark.parametrize("order", range(6))
def test_a_no_data_mark(order):
    image = np.random.default_rng(0).random((500, 500), "f4")
    expected = ours.shift(image, 0.3, order=order)
    image[250, 250] = np.finfo("f4").min
    np.testing.assert_array_equal(ours.shift(image, 0.3, order=order)[:100], expected[:100])


@pytest.mark.parametrize("order", [0, 1, 3])
def test_float32_coordinates_wrap_without_rounding(device, order):
    generator = np.random.default_rng(0)
    line = generator.random(5000, "f4")
    points = np.float32([[*generator.uniform(-9, 0, 99), *(np.arange(-9, 0) + 0.4999)]])
    actual = ours.map_coordinates(
        torch.from_numpy(line).to(device), points, order=order, mode="wrap"
    )
    np.testing.assert_allclose(
        actual.cpu(), ndimage.map_coordinates(line, points, order=order, mode="wrap"), atol=1e-7
    )


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("mode", MODES)
def test_the_last_output_of_zoom_reads_the_last_input(order, mode):
    for n, m in ((n, m) for n in range(2, 17) for m in range(2, 40)):
        line = np.arange(7.0, 7 + n)
        last = ours.zoom(line, m / n, order=order, mode=mode, cval=99)[-1]
        assert abs(last - line[-1]) < 1e-9, (n, m)


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["f4", "u2", "u4", "u8"])
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_a_coordinate_that_is_not_finite_gives_scipys_nan_or_cval(order, mode, dtype, convert):
    line, points = np.arange(1, 40, dtype=dtype), np.array([[np.nan, -np.inf, 2, np.inf]])
    options = {"order": order, "mode": mode, "cval": 9}
    expected = ndimage.map_coordinates(line, points, output="f8", **options)
    actual = np.asarray(ours.map_coordinates(convert(line), points, **options))
    # Elsewhere SciPy's result comes from an index that has overflowed.
    known = [True, True, True, "wrap" not in mode] & (np.isfinite(expected) | (dtype == "f4"))
    known &= (mode, order) != ("nearest", 0) or np.isfinite(points[0])
    np.testing.assert_allclose(actual[known], expected[known], atol=1e-6)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (ours.shift, [0.3, -0.6]),
        (ours.affine_transform, [[1.0, 0], [0, 1]]),
        (ours.affine_transform, [0.9, 1.1]),
        (
            lambda image, at, **options: ours.affine_transform(image, [1, 1], at, **options),
            [0.3, 0.4],
        ),
    ],
)
def test_forward_mode_and_vmap_follow_the_geometry(order, function, argument):
    call = partial(function, torch.rand(6, 7).double(), order=order, mode="mirror")
    argument = torch.tensor(argument, dtype=torch.float64)
    expected = torch.func.jacrev(call)(argument)
    assert expected.abs().max() > 0.1
    assert_close(torch.func.jacfwd(call)(argument), expected)
    with torch.autograd.forward_ad.dual_level():
        dual = call(torch.autograd.forward_ad.make_dual(argument, torch.ones_like(argument)))
        assert_close(
            torch.autograd.forward_ad.unpack_dual(dual).tangent, expected.flatten(2).sum(2)
        )
    assert_close(torch.vmap(call)(argument[None])[0], call(argument))


@pytest.mark.parametrize(
    "call", [lambda x, a: ours.rotate(x, a), lambda x, a: ours.shift(x, 1.5, cval=a)]
)
@pytest.mark.parametrize("derivative", [torch.func.jacfwd, torch.func.jacrev])
def test_a_derivative_that_is_not_offered_is_refused(call, derivative):
    with pytest.raises(NotImplementedError, match="gridwarp: "):
        derivative(call, 1)(torch.rand(4, 4), torch.tensor(1.0))


@examples(4)
@given(seeds, st.sampled_from([1, 7, 40]), st.sampled_from([None, *LAYOUTS]))
def test_slabs_give_what_one_piece_does(monkeypatch, seed, values, layout):
    """Small arrays are cut here as large ones are."""
    for module in (_arrays, _resampling):
        monkeypatch.setattr(module, "SLAB_VALUES", values)
    call = random_call(seed)
    if layout in (None, "read_only"):
        return call.check(call.run(ours))
    output = in_layout(np.empty_like(call.expected()), layout)
    assert call.run(ours, output=output) is output
    call.check(np.array(output, output.dtype.name, order="C"))


@pytest.mark.parametrize("order", range(6))
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["f4", "i2", ">f8", ">u2"])
def test_a_few_points_are_read_where_they_lie(order, mode, dtype):
    generator = np.random.default_rng(0)
    image = (99 * generator.random((1100, 1000))).astype(dtype)
    points = generator.uniform(-300, 1400, (2, 99))
    options = {"output": "f8", "order": order, "mode": mode, "cval": -1.5, "prefilter": False}
    actual, expected = (m.map_coordinates(image, points, **options) for m in (ours, ndimage))
    np.testing.assert_allclose(actual, expected, atol=1e-10)
