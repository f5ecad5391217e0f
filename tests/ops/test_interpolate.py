"""interpolate against F.interpolate and Pillow."""

import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, note
from hypothesis import strategies as st
from PIL import Image
from skimage import data
from torch.testing import assert_close

import gridwarp
from tests.support.cases import FLOATS, INTEGERS, LAYOUTS, assert_matches, in_layout, random_data
from tests.support.memory import scratch_bytes
from tests.support.project import examples, needs_torchscript, porting_table

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
PILLOW = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "lanczos": Image.LANCZOS}
# Lanczos is newer than the oldest torch that gridwarp supports.
STOCK_WIDE_MODES = ["bicubic", *["lanczos"] * hasattr(torch._C._nn, "_upsample_lanczos2d_aa")]


def random_call(seed):
    """An input, and keywords that stock takes."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank = rng.choice([1, 2, 2, 2, 3])
    modes = ["nearest", "nearest-exact", "area", LINEAR[rank], LINEAR[rank]]
    mode = rng.choice(modes + STOCK_WIDE_MODES * (rank == 2))
    options = {"mode": mode}
    if mode not in modes[:3]:
        options["antialias"] = mode == "lanczos" or (rank == 2 and rng.random() < 0.5)
        options["align_corners"] = rng.choice([None, False, mode != "lanczos"])

    def lengths():
        return [
            rng.choice([1, *[rng.randint(2, (200, 40, 11)[rank - 1])] * 7]) for _ in range(rank)
        ]

    spatial = lengths()
    if rng.random() < 0.5:
        options["size"] = rng.choice([lengths(), tuple(lengths()), lengths()[0]])
    else:
        factors = [rng.choice([0.5, 2, 3.0, 1, rng.uniform(0.1, 3)]) for _ in spatial]
        factors = [f if n * f >= 1 else 2.5 for n, f in zip(spatial, factors, strict=True)]
        options["scale_factor"] = rng.choice([factors, tuple(factors), max(factors)])
        options["recompute_scale_factor"] = rng.choice([None, None, False, True])
    input = torch.randn(
        rng.randint(1, 3), rng.choice([1, 3, 4, 9]), *spatial, dtype=rng.choice(FLOATS[:2])
    )
    return in_layout(input, rng.choice(LAYOUTS[:2] * 2 + LAYOUTS)), options


def assert_like_stock(input, options, device):
    leaf = input.to(device).requires_grad_()
    actual, expected = gridwarp.interpolate(leaf, **options), F.interpolate(input, **options)
    tolerance = 1e-12 if input.dtype == torch.float64 else 4e-7 * max(*input.shape[2:], 16)
    # Stock's antialiasing reads the wrong rows for a result that is one pixel wide.
    if not (options.get("antialias") and actual.shape[-1] == 1):
        # Which pixel stock's nearest picks can depend on the layout.
        clean = F.interpolate(input.contiguous(), **options)
        assert_close(actual.cpu(), clean, rtol=tolerance, atol=tolerance)
    for memory_format in (torch.contiguous_format, torch.channels_last, torch.channels_last_3d):
        if device == "cpu" and expected.is_contiguous(memory_format=memory_format):
            assert actual.is_contiguous(memory_format=memory_format)


@examples(1.5)
@given(st.integers(0, 2**31))
def test_random_calls_equal_stock(device, seed):
    input, options = random_call(seed)
    note(f"{input.shape} {input.stride()} {input.dtype} {options}")
    assert_like_stock(input, options, device)


@given(st.integers(0, 2**31))
def test_the_gradient_is_the_exact_adjoint(kernels, seed):
    input, options = random_call(seed)
    leaf = input.to(kernels, torch.float64).requires_grad_()
    output = gridwarp.interpolate(leaf, **options)
    grad, probe = torch.randn_like(output), torch.randn_like(leaf)
    (adjoint,) = torch.autograd.grad(output, leaf, grad)
    forward = gridwarp.interpolate(probe, **options)
    assert_close((adjoint * probe).sum(), (forward * grad).sum(), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_halving_an_odd_size_by_factor_is_not_by_size(device, mode):
    image = torch.randn(1, 3, 375, 501)
    calls = [{"scale_factor": 0.5, "mode": mode}, {"size": (187, 250), "mode": mode}]
    for options in calls:
        assert_like_stock(image, options, device)
    assert not torch.allclose(*(gridwarp.interpolate(image, **c) for c in calls), atol=0.1)


@pytest.mark.parametrize("mode", ["nearest", "linear", "area"])
@pytest.mark.parametrize("lengths", [(16_384, 65_536), (65_536, 16_384), (16_384, 1)])
def test_long_lines_and_their_gradients(kernels, mode, lengths):
    signal = torch.randn(1, 2, lengths[0], device=kernels, dtype=torch.float64, requires_grad=True)
    actual, expected = (
        f(signal, lengths[1], mode=mode) for f in (gridwarp.interpolate, F.interpolate)
    )
    assert_close(actual, expected)
    grad = torch.randn_like(actual)
    assert_close(*(torch.autograd.grad(output, signal, grad) for output in (actual, expected)))


def test_the_gradient_of_a_long_line_needs_little_memory():
    signal = torch.randn(1, 1, 1_000_000, requires_grad=True)
    output = gridwarp.interpolate(signal, 3_000_000, mode="linear")
    assert (
        scratch_bytes(lambda: torch.autograd.grad(output, signal, output, retain_graph=True))
        < 2**22
    )


SIZES = [(224, 224), (97, 400), (31, 17), (600, 700)]


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("mode", PILLOW)
def test_floats_equal_pillow(kernels, mode, size):
    image = np.random.default_rng(0).random((300, 451), np.float32)
    expected = np.array(Image.fromarray(image).resize(size[::-1], PILLOW[mode]))
    tensor = torch.from_numpy(image)[None, None].to(kernels)
    # Pillow's positions are double, and those of float32 data are not.
    for dtype, tolerance in ((torch.float64, 3e-7), (torch.float32, 1e-4)):
        actual = gridwarp.interpolate(tensor.to(dtype), size, mode=mode, antialias=True)
        np.testing.assert_allclose(actual[0, 0].cpu(), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("mode", PILLOW)
def test_uint8_is_within_two_levels_of_pillow(kernels, mode, size):
    photo = data.chelsea()
    expected = torch.from_numpy(np.array(Image.fromarray(photo).resize(size[::-1], PILLOW[mode])))
    tensor = torch.from_numpy(photo).to(kernels).permute(2, 0, 1)[None]
    actual = gridwarp.interpolate(tensor, size, mode=mode, antialias=True)
    # Pillow's weights have more bits than stock's, so each of the two passes may round otherwise.
    assert (actual[0].permute(1, 2, 0).cpu().int() - expected).abs().max() <= 2


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
@pytest.mark.parametrize("spatial", [(16,), (16, 8), (4, 16, 8)], ids=str)
@pytest.mark.parametrize("mode", ["linear", "cubic", "lanczos", "area"])
def test_every_mode_takes_every_dtype_and_rank(device, mode, spatial, dtype):
    input = random_data((2, 3, *spatial), dtype)
    options = {"scale_factor": 0.25, "mode": mode, "antialias": mode != "area"}
    actual = gridwarp.interpolate(input.to(device), **options)
    assert actual.dtype == dtype
    # These are rounded twice, as stock's are.
    has_byte_weights = dtype == torch.uint8 and len(spatial) == 2 and mode != "area"
    expected = gridwarp.interpolate(input.double(), **options)
    if has_byte_weights:
        assert (actual.cpu() - expected).abs().max() <= 1
    else:
        assert_matches(actual, expected)


@pytest.mark.parametrize("size", [(4, 5), (30, 40)])
@pytest.mark.parametrize("columns", [slice(None), slice(2, -1)], ids=str)
def test_a_view_of_an_array_of_pixels(device, size, columns):
    view = torch.randn(11, 14, 3).permute(2, 0, 1)[None, :, :, columns]
    assert_like_stock(view, {"size": size, "mode": "bicubic", "antialias": True}, device)


def test_bool_and_complex(device):
    mask = torch.tensor([[[1, 1, 0, 1, 0, 0]]], device=device).bool()
    assert gridwarp.interpolate(mask, 2, mode="area").tolist() == [[[True, False]]]
    signal = torch.randn(1, 2, 5, dtype=torch.complex64, device=device)
    parts = (gridwarp.interpolate(p, 9, mode="linear") for p in (signal.real, signal.imag))
    assert torch.equal(gridwarp.interpolate(signal, 9, mode="linear"), torch.complex(*parts))


def test_an_empty_batch(device):
    assert gridwarp.interpolate(torch.ones(0, 3, 4, 5, device=device), None, 2).shape == (
        0,
        3,
        8,
        10,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"size": np.int64(3)},
        {"size": torch.tensor(3)},
        {"size": np.array([3, 3])},
        {"size": [torch.tensor(3), 3]},
        {"scale_factor": np.float32(0.75)},
        {"scale_factor": torch.tensor([0.75, 0.75])},
        {"size": 3, "antialias": None},
    ],
    ids=str,
)
def test_numbers_of_other_libraries(options):
    assert gridwarp.interpolate(torch.ones(1, 1, 4, 5), **options).shape == (1, 1, 3, 3)


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "but got neither", {}),
        (ValueError, "but got both", {"size": 2, "scale_factor": 2}),
        (ValueError, "size must have an entry for each", {"size": [2]}),
        (ValueError, "scale_factor must have an entry for each", {"scale_factor": [2, 2, 2]}),
        (ValueError, "align_corners can only", {"size": 2, "align_corners": False}),
        (ValueError, "align_corners can only", {"size": 2, "mode": "area", "align_corners": True}),
        (ValueError, "means nothing with a size", {"size": 2, "recompute_scale_factor": True}),
        (ValueError, "needs antialias=True", {"size": 2, "mode": "lanczos"}),
        (ValueError, "antialias needs .* 'nearest'", {"size": 2, "antialias": True}),
        (ValueError, "antialias needs .* 'area'", {"size": 2, "mode": "area", "antialias": True}),
        (ValueError, "'nearest-exact'.* but got 'bspline3'", {"size": 2, "mode": "bspline3"}),
        (ValueError, "positive and finite", {"scale_factor": math.nan}),
        (ValueError, "positive and finite", {"scale_factor": -1}),
        (RuntimeError, "length at least 1", {"scale_factor": 0.1}),
        (RuntimeError, r"at most 2\^31 - 1", {"scale_factor": 1e300}),
        (TypeError, "size must be", {"size": 2.5}),
        (TypeError, "scale_factor must be", {"scale_factor": "2"}),
    ],
    ids=str,
)
def test_bad_arguments(error, message, options):
    with pytest.raises(error, match=message):
        gridwarp.interpolate(torch.ones(1, 1, 4, 5), **options)


@pytest.mark.parametrize(
    ("message", "options", "constants"),
    [
        ("does not take 5 to 3", [2, 1, 0, 0], [-0.75, 0.5, math.inf]),
        ("a scale factor for each axis", [2, 1, 0, 0], [-0.75, 0.5]),
        ("cubic_coeff_a must be finite", [4, 1, 0, 0], [math.nan]),
        ("the unknown value 1", [1, 1, 0, 0, 0, 0, 0, 1], []),
    ],
)
def test_a_damaged_program(message, options, constants):
    with pytest.raises(ValueError, match=message):
        torch.ops.gridwarp._resize(torch.ones(1, 1, 4, 5), [2, 3], options, constants)


def spellings(x):
    return [
        F.interpolate(x, 3),
        F.interpolate(x, (3, 4), mode="area"),
        F.interpolate(x, size=x.shape[-2:], mode="bicubic"),
        F.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
        F.interpolate(x, scale_factor=(0.6, 2.0), mode="bilinear", antialias=True),
    ]


@pytest.mark.parametrize("scripted", [False, pytest.param(True, marks=needs_torchscript)])
def test_patch(scripted):
    def calls():
        wrap = torch.jit.script if scripted else lambda f: f
        with torch.profiler.profile() as profile:
            results = [*wrap(spellings)(image), wrap(torch.nn.Upsample(scale_factor=2))(image)]
        return results, [event.name for event in profile.events()].count("gridwarp::_resize")

    image = torch.randn(1, 2, 7, 9)
    with gridwarp.patch(interpolate=False):
        expected, count = calls()
    with gridwarp.patch():
        assert_close(calls(), (expected, 5))
    assert count == calls()[1] == 0


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_patch_leaves_quantized_tensors_to_stock():
    image = torch.quantize_per_tensor(torch.rand(1, 2, 3, 3), 0.01, 0, torch.quint8)
    expected = F.interpolate(image, 5)
    with gridwarp.patch():
        assert torch.equal(F.interpolate(image, 5), expected)


@pytest.mark.parametrize(("stock", "ours"), porting_table("`F.interpolate`"))
def test_the_porting_table(stock, ours):
    if "lanczos" in stock and "lanczos" not in STOCK_WIDE_MODES:
        pytest.skip("this torch has no Lanczos")
    names = {"F": F, "resize": gridwarp.resize, "x": torch.randn(1, 2, 13, 9), "size": [5, 14]}
    assert_close(
        eval(f"resize(x, size, {ours})", names), eval(f"F.interpolate(x, size, {stock})", names)
    )
