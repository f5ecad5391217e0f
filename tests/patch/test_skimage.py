"""scikit-image's own warps end the same with the patch and without."""

import random
from functools import partial

import numpy as np
import pytest
from hypothesis import settings
from skimage import data, transform

import gridwarp
from tests.support.patch_cases import both_outcomes, counting, our_operators, rarely
from tests.support.scipy_cases import LAYOUTS, exact_prefilter, in_layout

MODES = ["constant", "edge", "symmetric", "reflect", "wrap"]


def random_warp(seed):
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    shape = [rng.choice([1, 2, *[rng.randint(3, 70)] * 4]) for _ in "yx"]
    shape += rarely(rng, rng.choice([[], [], [1], [3], [5]]), [2, 2], [0])
    dtype = rarely(rng, rng.choice(["u1", "i2", "u2", "f4", "f8", "f8"]), "?", "f2", "c8", "i8")
    image = generator.integers(1, 120, shape).astype(dtype)
    if image.size and dtype in ("f4", "f8"):
        image.flat[0] = rarely(rng, 1, np.nan, np.inf)
    options = {
        "order": rarely(rng, rng.choice([None, 1, 3]), 0, 2, 7),
        "mode": rarely(rng, rng.choice(MODES), "mirror"),
        "cval": rarely(rng, rng.choice([0, 0.5, 200]), np.nan),
        "clip": rng.random() < 0.7,
        "preserve_range": rng.random() < 0.5,
    }
    image = in_layout(image, rng.choice(LAYOUTS)) if image.size else image
    if seed % 3 == 0:
        angle = rng.choice([0, 90, rng.uniform(-180, 180)])
        return partial(transform.rotate, image, angle, rng.random() < 0.3, **options)
    matrix = np.eye(3) + generator.normal(0, [[0.3, 0.3, 9]] * 2 + [[0.002 * (seed % 2)] * 3])
    mapping = rng.choice([matrix, *[transform.ProjectiveTransform(matrix)] * 2])
    mapping = rarely(rng, mapping, matrix[:2], lambda points: points / 2, None)
    size = rarely(rng, rng.choice([None, (31, 17), np.array([40.0, 50])]), (3.5, 4), (0, 4), [9])
    return partial(transform.warp, image, mapping, output_shape=size, **options)


def test_random_warps_valid_or_not():
    count = settings().max_examples
    with counting() as counts, exact_prefilter():
        for seed in range(count):
            if (results := both_outcomes(random_warp(seed))) is None:
                continue
            looks = [(a.dtype, a.shape, a.squeeze().strides, a.flags.writeable) for a in results]
            assert looks[0] == looks[1], seed
            expected, actual = (a.astype(complex) for a in results)
            # The rounding of a position grows with it, and the pixels are noise.
            eps = np.finfo(results[0].dtype if results[0].dtype.kind in "fc" else float).eps
            scale = abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(actual, expected, 0, 1000 * eps * scale, err_msg=str(seed))
    assert counts["gridwarp::_sample_like"] > count / 2


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_flat_regions_survive_a_cast_that_truncates(order, dtype):
    stripes = np.arange(1, 256, dtype=dtype).repeat(12)[:, None].repeat(40, 1)
    shift = transform.AffineTransform(translation=(0.37, 0.3), shear=(0, 0.01))
    call = partial(transform.warp, stripes, shift, order=order, mode="edge", preserve_range=True)
    expected, actual = (result.reshape(255, 12, 40)[:, 3:8] for result in both_outcomes(call))
    is_flat = expected == np.arange(1, 256)[:, None, None]
    assert is_flat.mean() > 0.5
    np.testing.assert_array_equal(actual[is_flat], expected[is_flat])


@pytest.mark.parametrize(
    ("call", "operator"),
    [
        (partial(transform.radon, theta=np.arange(0, 180, 15), circle=False), "_sample_like"),
        (partial(transform.rescale, scale=0.4), "_scipy_correlate"),
        (transform.pyramid_reduce, "_scipy_correlate"),
    ],
    ids=["radon", "rescale", "pyramid"],
)
def test_what_is_built_on_them(call, operator):
    call = partial(call, data.camera()[::4, ::4])
    np.testing.assert_allclose(*both_outcomes(call), rtol=0, atol=1e-11)
    with gridwarp.patch():
        assert operator in our_operators(call)
