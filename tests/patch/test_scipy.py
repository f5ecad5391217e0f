"""SciPy's calls end the same with the patch and without, and reach our kernels."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import settings
from scipy import ndimage
from skimage import transform

import gridwarp
from tests.support.calls import Wrapper
from tests.support.patch_cases import both_outcomes, counting, our_operators
from tests.support.project import needs_torchscript
from tests.support.scipy_cases import MODES, exact_prefilter, random_call

IMAGE = np.random.default_rng(0).random((6, 7))
POINTS = np.array([[0.5, 4.2, 9], [1.5, -2, 3]])


def looks(array):
    return type(array), array.dtype, array.shape, array.strides, array.flags.owndata


def assert_same_outcome(call):
    results = both_outcomes(call)
    if results is not None:
        assert looks(results[1]) == looks(results[0])
        np.testing.assert_allclose(*results, rtol=1e-7 * (results[0].itemsize < 8), atol=1e-12)


def test_random_calls():
    count = 2 * settings().max_examples
    with counting() as counts:
        for call in map(random_call, range(count)):
            with gridwarp.patch(), exact_prefilter():
                actual = call.run(ndimage)
            call.check(actual)
            assert looks(actual) == looks(call.run(ndimage)), call
    assert counts["gridwarp::_scipy_sample"] + counts["gridwarp::_scipy_separable"] > 0.7 * count


def test_a_nan_pixel_spreads_no_further_than_in_scipy():
    for seed in range(4 * settings().max_examples):
        call = random_call(seed, dtypes=["f8"])
        call = replace(call, input=np.array(call.input))
        call.input.flat[seed % call.input.size] = np.nan
        call.options.pop("output", None)
        with gridwarp.patch():
            actual = call.run(ndimage)
        assert np.isnan(call.run(ndimage)[np.isnan(actual)]).all(), call


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("mode", [mode for mode in MODES if "wrap" not in mode])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_coordinate_that_is_not_finite(order, mode, value):
    """SciPy itself reads outside the array for these in the modes that wrap."""
    points = np.append(POINTS, [[2], [value]], axis=1)
    with exact_prefilter():
        assert_same_outcome(lambda: ndimage.map_coordinates(IMAGE, points, None, order, mode, 9))


def test_nan_gives_nan_or_cval():
    line, point = np.array([1.0, 2, 3]), np.array([[np.nan]])
    with gridwarp.patch():
        results = [
            ndimage.map_coordinates(line, point, order=1, cval=9, mode=mode)
            for mode in ("nearest", "mirror")
        ]
    np.testing.assert_equal(results, [[np.nan], [9]])


def in_place():
    image = IMAGE.copy()
    return ndimage.shift(image, 1.5, image, order=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ndimage.shift(IMAGE, [[1], [2]]),
        lambda: ndimage.shift(IMAGE, np.uint8(1)),
        lambda: ndimage.shift(IMAGE, np.True_),
        lambda: ndimage.shift(IMAGE, np.nan),
        lambda: ndimage.shift(IMAGE, torch.tensor(1.0, requires_grad=True)),
        lambda: ndimage.shift(IMAGE, 1, cval="1"),
        lambda: ndimage.shift(IMAGE, 1, cval=np.complex64(1j)),
        lambda: ndimage.shift(IMAGE, 1, torch.float32),
        lambda: ndimage.shift(IMAGE, 1, order=3.0),
        lambda: ndimage.shift(IMAGE, 1, None, 3, order=3),
        lambda: ndimage.shift(IMAGE, 9, "i2", cval=np.inf),
        lambda: ndimage.shift(IMAGE + 1j, 1, float),
        lambda: ndimage.shift(IMAGE, 1, complex),
        lambda: ndimage.shift(IMAGE > 0.5, 0.3),
        lambda: ndimage.shift(IMAGE.astype("f2"), 1),
        lambda: ndimage.shift(IMAGE, 1, np.broadcast_to(0.0, IMAGE.shape)),
        lambda: ndimage.shift(IMAGE, 1, np.zeros((7, 6), ">f4").T),
        lambda: ndimage.shift(IMAGE, 1, IMAGE.tolist()),
        lambda: ndimage.shift(torch.from_numpy(IMAGE), 1),
        lambda: ndimage.shift(np.ma.masked_less(IMAGE, 0.5), 1),
        lambda: ndimage.shift(np.ones((0, 3)), 1),
        lambda: ndimage.shift(np.array(1.0), 1),
        in_place,
        lambda: ndimage.zoom(IMAGE, 2, grid_mode=True),
        lambda: ndimage.zoom(IMAGE, -1),
        lambda: ndimage.zoom(IMAGE, 0),
        lambda: ndimage.zoom(IMAGE, iter([2, 3])),
        lambda: ndimage.zoom(input=IMAGE, zoom=1, output="u1"),
        lambda: ndimage.zoom(IMAGE, 2, mode=None),
        lambda: ndimage.affine_transform(IMAGE, [0, 1]),
        lambda: ndimage.affine_transform(IMAGE, [0.5, 1]),
        lambda: ndimage.affine_transform(
            IMAGE, np.eye(2), output_shape=[3, 4], output=np.ones((3, 4))
        ),
        lambda: ndimage.affine_transform(np.ones((3, 3, 3, 3)), np.eye(4) + 0.1),
        lambda: ndimage.map_coordinates(IMAGE, [*POINTS]),
        lambda: ndimage.map_coordinates(IMAGE, POINTS.astype("f2")),
        lambda: ndimage.map_coordinates(IMAGE, POINTS > 1),
        lambda: ndimage.map_coordinates(IMAGE, POINTS[:1]),
        lambda: ndimage.rotate(IMAGE, 10, (0.0, 1.0)),
        lambda: ndimage.rotate(IMAGE, 10, (0, 0)),
        lambda: ndimage.rotate(IMAGE, [10]),
        lambda: ndimage.spline_filter(IMAGE, 1),
        lambda: ndimage.spline_filter(100 * IMAGE, output="i2"),
    ],
)
def test_odd_calls(call):
    assert_same_outcome(call)


def test_a_result_owns_its_memory():
    with gridwarp.patch():
        result = ndimage.zoom(IMAGE, 2)
    result.resize(500, refcheck=False)
    assert result.shape == (500,)


def scaled(tensor):
    return tensor * float(ndimage.map_coordinates(IMAGE, POINTS, order=1).sum())


def on_the_meta_device(tensor):
    with torch.device("meta"):
        return scaled(tensor)


@pytest.mark.parametrize(
    "tool",
    [
        torch.func.grad(scaled),
        lambda x: torch.vmap(scaled)(x[None])[0],
        lambda x: torch.export.export(Wrapper(scaled), (x,)).module()(x),
        pytest.param(lambda x: torch.jit.trace(scaled, x)(x), marks=needs_torchscript),
        lambda x: torch.compile(scaled, backend="aot_eager")(x),
        torch.inference_mode()(scaled),
        on_the_meta_device,
    ],
)
def test_numpy_data_inside_torchs_tools(tool):
    torch.compiler.reset()
    with gridwarp.patch():
        actual = tool(torch.tensor(1.0))
    torch.testing.assert_close(actual, scaled(torch.tensor(1.0)))


def test_only_calls_that_we_win_are_taken(monkeypatch):
    monkeypatch.delenv("GRIDWARP_PATCH_SMALL")

    def taken(image):
        calls = {
            "spline_filter": (),
            "map_coordinates": (np.indices(image.shape),),
            "affine_transform": (np.eye(image.ndim) + 0.1,),
            "shift": (1.5,),
            "zoom": ([2, 0.5][: image.ndim],),
            "rotate": (10,),
            "gaussian_filter": (2,),
            "gaussian_filter1d": (2,),
        }
        if image.ndim == 1:
            del calls["rotate"]
        return {n for n, a in calls.items() if our_operators(lambda: vars(ndimage)[n](image, *a))}  # noqa: B023

    with gridwarp.patch():
        assert taken(IMAGE) == set()
        assert taken(np.ones(100_000)) == {
            "map_coordinates",
            "gaussian_filter",
            "gaussian_filter1d",
        }
        assert taken(np.ones((300, 300))) == set(gridwarp.compat.scipy.__all__)


def test_it_reaches_scikit_image():
    def resize():
        return transform.resize(IMAGE, (9, 7), order=3)

    assert_same_outcome(resize)
    with gridwarp.patch():
        assert our_operators(resize)


@pytest.mark.parametrize(
    ("modules", "least"),
    [
        (["scipy.ndimage.tests.test_interpolation", "scipy.ndimage.tests.test_datatypes"], 1000),
        (["scipy.ndimage.tests.test_filters", "-k", "gauss"], 100),
        (["nilearn.image.tests.test_resampling"], 100),
    ],
    ids=["scipy", "scipy's filters", "nilearn"],
)
@pytest.mark.slow
def test_the_libraries_own_tests_pass(modules, least, tmp_path, capsys):
    process = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "tests.patch.scipy_patched",
            "--pyargs",
            *modules,
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout[-5000:]
    answered = re.search(r"gridwarp answered (\d+) calls", process.stdout)
    with capsys.disabled():
        print(f"\n{modules[0]}: {answered[0]}", file=sys.stderr)
    assert int(answered[1]) > least
