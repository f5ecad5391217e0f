"""interpolate gives uint8 images the bits of F.interpolate."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, note
from hypothesis import strategies as st

import gridwarp
from tests.support.byte_cases import FILTERS, random_byte_resize, stocks_bytes
from tests.support.cases import LAYOUTS, in_layout
from tests.support.memory import scratch_bytes

each_filter = pytest.mark.parametrize(("mode", "antialias"), FILTERS)


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def assert_stocks_bits(image, device, **options):
    actual = gridwarp.interpolate(image.to(device), **options).cpu()
    assert torch.equal(actual, stocks_bytes(image, **options))


@given(st.integers(0, 2**31))
def test_random_calls(kernels, seed):
    image, options = random_byte_resize(seed)
    note(f"{image.shape} {image.stride()} {options}")
    torch.set_num_threads(1 + seed % 3)
    assert_stocks_bits(image, kernels, **options)


@each_filter
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((40, 5000), (3, 2)),
        ((2500, 40), (2, 33)),
        ((2, 3), (150, 9001)),
        ((40, 1000), (40, 49152)),  # its weights lie on ties
        ((40, 30000), (33, 40001)),  # stock's floor in float32 moves some outputs
    ],
)
def test_extreme_ratios_and_lengths(kernels, shape, size, mode, antialias):
    assert_stocks_bits(noise(1, 1, *shape), kernels, size=size, mode=mode, antialias=antialias)


@each_filter
@pytest.mark.parametrize("factors", [0.5, 1.01, (0.37, 1.01), (2.3, 0.7)])
def test_scale_factors(device, factors, mode, antialias):
    image = noise(2, 3, 45, 71)
    assert_stocks_bits(image, device, scale_factor=factors, mode=mode, antialias=antialias)


@pytest.mark.parametrize("channels", [1, 3, 20])
@pytest.mark.parametrize("layout", [*LAYOUTS, "array"])
def test_every_layout_has_stocks_bits_and_strides(device, layout, channels):
    image = noise(1, channels, 37, 52)
    from_array = image[0].permute(1, 2, 0).contiguous().permute(2, 0, 1)[None]
    image = from_array if layout == "array" else in_layout(image, layout)
    for size in ((50, 41), (50, 52)):
        actual = gridwarp.interpolate(image.to(device), size, mode="bicubic").cpu()
        expected = F.interpolate(image, size, mode="bicubic")
        assert torch.equal(actual, expected)
        assert device != "cpu" or actual.squeeze().stride() == expected.squeeze().stride()


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_a_crop_is_read_in_place(layout):
    crop = in_layout(noise(1, 3, 2000, 2000), layout)[..., 100:, 50:1900]
    scratch = scratch_bytes(
        lambda: gridwarp.interpolate(crop, 224, None, "bilinear", antialias=True)
    )
    assert scratch < crop.numel() / 10


def test_a_long_axis_keeps_its_positions(device):
    stripes = (255 * (torch.arange(250_000) % 2)).byte().expand(1, 1, 2, -1).to(device)
    actual = gridwarp.interpolate(stripes, (2, 260_001), mode="bilinear")
    exact = gridwarp.interpolate(stripes.double(), (2, 260_001), mode="bilinear")
    assert (actual - exact).abs().max() < 0.51


def test_a_window_too_wide_for_integer_weights_keeps_the_mean(device):
    white = torch.full((1, 1, 2, 200_000), 255, dtype=torch.uint8, device=device)
    assert (gridwarp.interpolate(white, (2, 1), mode="bilinear", antialias=True) == 255).all()


def test_resize_and_older_programs_round_once(device):
    image = noise(1, 3, 20, 30).to(device)
    exact = gridwarp.interpolate(image.double(), (33, 47), mode="bicubic").clamp(0, 255)
    older = torch.ops.gridwarp.interpolate(image, [33, 47], None, "bicubic")
    assert torch.equal(older, gridwarp.resize(image, (33, 47), "bicubic"))
    assert (older - exact).abs().max() < 0.51
    assert (gridwarp.interpolate(image, (33, 47), mode="bicubic") - exact).abs().max() > 2
