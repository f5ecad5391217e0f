"""gaussian_filter against SciPy's, as a direct call and under the patch."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import gridwarp
from gridwarp.compat import scipy as ours
from tests.support.memory import scratch_bytes
from tests.support.patch_cases import both_outcomes, counting, rarely
from tests.support.scipy_cases import DTYPES, LAYOUTS, MODES, in_layout


def random_call(seed, is_valid=True):
    """A function of the module, and whether it has SciPy's very bits."""
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    shape = [rng.choice([1, 2, 5, 9, 37]) for _ in range(rng.choice([1, 2, 2, 3, 4]))]
    dtype = np.dtype(rng.choice(DTYPES))
    # Flat regions, which truncation can lower by one.
    values = generator.integers(2 if dtype.kind == "b" else 100, size=shape).clip(
        max=rng.randint(1, 99)
    )
    input = in_layout(
        (values * (1 + 0.3j if dtype.kind == "c" else 1)).astype(dtype), rng.choice(LAYOUTS)
    )
    odd = (lambda usual, *others: usual) if is_valid else partial(rarely, rng)
    axes = rng.sample(range(len(shape)), rng.randint(1, len(shape)))
    is_single = rng.random() < 0.25

    def each(*choices):
        values = rng.choices(choices, k=len(axes))
        return (
            values[0] if is_single else odd(rng.choice([values, values[0]]), [*values, values[0]])
        )

    output = rng.choice([None, None, "f4", "f8"]) if dtype.kind != "c" else None
    is_signed = output is not None or dtype.kind in "fc" or not is_valid
    options = {
        "sigma": odd(
            each(0.4, 1, 2.5, np.float32(1.3), *[0] * (not is_single)), 0, -1, np.nan, "1"
        ),
        "order": odd(each(0, 0, 1, 2, 3) if is_signed and seed % 3 == 0 else 0, -1, 1.0),
        "output": odd(output, "u1", bool, np.zeros(3)),
        "mode": odd(each(*MODES), "edge"),
        "cval": odd(rng.choice([0, 1, 0.5]), -3, np.nan, 1j),
        "truncate": odd(rng.choice([4.0, 2]), -9),
        "radius": odd(each(None, None, 0, 3, 50), -1, 2.0),
    }
    if is_single:
        options["axis"] = odd(axes[0] - rng.choice([0, len(shape)]), 9)
    elif len(axes) < len(shape) or seed % 2:
        options["axes"] = odd(axes, [0, 0], [7], 1.5)
    name = "gaussian_filter1d" if is_single else "gaussian_filter"
    return lambda module: getattr(module, name)(input, **options), np.all(options["order"] == 0)


def assert_alike(actual, expected, is_exact):
    looks = [(a.dtype, a.shape, a.strides, a.flags.owndata) for a in (actual, expected)]
    assert looks[0] == looks[1]
    if is_exact or expected.dtype.kind not in "fc":
        return np.testing.assert_array_equal(actual, expected)
    # SciPy makes some of a derivative's factors in the dtype of sigma.
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=1e-5 * np.nanmax(abs(expected), initial=100)
    )


@given(st.integers(0, 2**31))
def test_random_calls_equal_scipys(seed):
    call, is_exact = random_call(seed)
    assert_alike(call(ours), call(ndimage), is_exact)


def test_random_calls_valid_or_not_under_the_patch():
    count = settings().max_examples
    with counting() as counts:
        for seed in range(count):
            call, is_exact = random_call(seed, is_valid=False)
            if results := both_outcomes(partial(call, ndimage)):
                assert_alike(*results[::-1], is_exact)
    assert counts["gridwarp::_scipy_correlate"] > count / 3


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_derivatives_in_float64(order):
    image = np.random.default_rng(0).random((20, 30))
    actual, expected = (m.gaussian_filter(image, 1.7, (order, 0)) for m in (ours, ndimage))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-14)


def test_in_place_and_into_a_view():
    image = np.random.default_rng(0).random((20, 30), np.float32)
    expected, wider = ndimage.gaussian_filter(image, 2), np.zeros((20, 60), np.float32)
    ours.gaussian_filter(image, 2, output=wider[:, ::-2])
    assert ours.gaussian_filter(image, 2, output=image) is image
    np.testing.assert_array_equal([image, wider[:, ::-2]], [expected] * 2)


def test_a_volume_needs_no_copy():
    volume = np.zeros((100, 100, 100), np.float32)
    assert scratch_bytes(lambda: ours.gaussian_filter(volume, 2)) < volume.nbytes / 4


def test_a_tensor_has_gradients(device):
    image = torch.rand(5, 6, dtype=torch.float64, device=device, requires_grad=True)
    smooth = partial(ours.gaussian_filter, sigma=1, order=(1, 0), mode="constant", cval=2)
    np.testing.assert_array_equal(smooth(image).numpy(force=True), smooth(image.numpy(force=True)))
    assert torch.autograd.gradcheck(smooth, image, check_forward_ad=True)
    with pytest.raises(NotImplementedError, match="no gradient in sigma"):
        gridwarp.compat.scipy.gaussian_filter(image, torch.ones(2, requires_grad=True).unbind())
