import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import gridwarp
from tests.support import reference
from tests.support.cases import FLOATS, LAYOUTS, PADDINGS, assert_matches, in_layout, random_data
from tests.support.memory import scratch_bytes


def by_sampling(input, kernels, paddings, align_corners, fill):
    """Each tap is read by the oracle's nearest sampler, a line at a time."""
    for dim, (kernel, padding) in enumerate(zip(kernels, paddings, strict=True), 2):
        if kernel is None:
            continue
        lines = input.movedim(dim, -1)
        taps = torch.arange(lines.shape[-1])[:, None] + torch.arange(len(kernel)) - len(kernel) // 2
        read = reference.grid_sample(
            lines.movedim(1, -2).reshape(-1, input.shape[1], lines.shape[-1]),
            taps[None, ..., None].double(),
            mode="nearest",
            padding_mode=padding,
            align_corners=align_corners,
            pixel_coords=True,
            fill=fill if padding == "constant" else 0.0,
        )
        input = (read @ kernel).view(lines.movedim(1, -2).shape).movedim(-2, 1).movedim(-1, dim)
    return input


@given(st.integers(0, 2**31))
def test_values_and_gradients_match_the_reference(kernels, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank, channels = rng.randint(1, 3), rng.choice([1, 3, 9])
    spatial = [rng.choice([1, 2, 5, 11, 70 // rank]) for _ in range(rank)]
    dtype = rng.choice([torch.float32, *FLOATS, torch.uint8, torch.int32])
    input = in_layout(
        random_data((rng.randint(1, 2), channels, *spatial), dtype), rng.choice(LAYOUTS)
    )
    taps = [rng.choice([0, 1, 3, 7, 31]) for _ in spatial]
    weights = [torch.randn(n, dtype=torch.float64) / n if n else None for n in taps]
    paddings = [rng.choice(PADDINGS) for _ in spatial]
    fill = rng.choice([1.5, torch.randn(channels).tolist()]) if "constant" in paddings else 0.0
    options = paddings, rng.random() < 0.5, fill

    def run(function, device, data):
        given = [t if t is None else t.detach().to(device) for t in (data, *weights)]
        leaves = [t.requires_grad_() for t in given if t is not None and dtype.is_floating_point]
        return function(given[0], given[1:], *options), leaves

    actual, leaves = run(gridwarp.separable_filter, kernels, input)
    expected, wide = run(by_sampling, "cpu", input.double())
    assert actual.dtype == dtype
    # The kernels' signs let a sum cancel, so its error follows the input's size.
    slack = 16 * max(
        float(input.double().abs().max() / expected.detach().abs().max().clamp(min=1)), 1
    )
    assert_matches(actual, expected, slack=slack)
    if leaves:
        grad = torch.randn(expected.shape).to(dtype)
        ours = torch.autograd.grad(actual, leaves, grad.to(kernels))
        precision = torch.float64 if dtype == torch.float64 else torch.float32
        for pair in zip(ours, torch.autograd.grad(expected, wide, grad.double()), strict=True):
            assert_matches(*pair, precision, slack=16 + 8 * input.numel() ** 0.5)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_the_result_keeps_the_memory_format(device, layout):
    image = torch.rand(2, 3, 9, 40, device=device).contiguous(memory_format=layout)
    for kernels in ([None, None], [torch.ones(3, device=device)] * 2):
        result = gridwarp.separable_filter(image, kernels)
        assert result.stride() == image.stride() and result.data_ptr() != image.data_ptr()


def test_layout_and_threads_change_no_bit():
    image, kernels = torch.rand(2, 3, 90, 300), [torch.rand(9), torch.rand(5)]
    torch.set_num_threads(1)
    images = [in_layout(image, layout) for layout in LAYOUTS]
    expected = [gridwarp.separable_filter(own.contiguous(), kernels) for own in images]
    torch.set_num_threads(3)
    assert all(
        map(torch.equal, (gridwarp.separable_filter(own, kernels) for own in images), expected)
    )


def test_it_correlates_and_does_not_convolve(device):
    line, kernel = torch.tensor([[[0.0, 1, 0, 0]]]), torch.tensor([1.0, 2, 3])
    assert gridwarp.separable_filter(line.to(device), [kernel.to(device)]).tolist() == [
        [[3, 2, 1, 0]]
    ]


def test_complex_and_empty_data(device):
    kernel = torch.rand(3, device=device)
    signal = torch.randn(1, 2, 9, dtype=torch.complex64, device=device)
    parts = (gridwarp.separable_filter(part, [kernel]) for part in (signal.real, signal.imag))
    assert torch.equal(gridwarp.separable_filter(signal, [kernel]), torch.complex(*parts))
    for shape in ((0, 2, 9), (1, 0, 9), (1, 2, 0)):
        result = gridwarp.separable_filter(
            torch.ones(shape, device=device), [kernel.requires_grad_()]
        )
        assert result.shape == shape and not torch.autograd.grad(result.sum(), kernel)[0].any()


def test_a_long_kernel_is_accurate_and_needs_little_memory():
    line, kernel = torch.ones(1, 1, 1000), torch.full([100_001], 1 / 100_001, dtype=torch.float64)
    assert_close(gridwarp.separable_filter(line, [kernel]), line, rtol=1e-7, atol=0)
    assert scratch_bytes(lambda: gridwarp.separable_filter(line, [kernel])) < 4 << 20


def test_vmap_over_kernels():
    image, kernels = torch.rand(1, 2, 9), torch.rand(4, 3)
    mapped = torch.vmap(lambda kernel: gridwarp.separable_filter(image, [kernel]))(kernels)
    assert torch.equal(mapped[2], gridwarp.separable_filter(image, [kernels[2]]))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"kernels": [torch.ones(2), None]}, RuntimeError, "odd length"),
        ({"kernels": [torch.ones(1, 3), None]}, RuntimeError, "one axis"),
        ({"kernels": [None]}, RuntimeError, "each of the 2 spatial axes"),
        ({"kernels": [None] * 3}, RuntimeError, "batch"),
        ({"kernels": torch.ones(2, 3)}, TypeError, "kernels must be a list"),
        ({"kernels": [[1.0], None]}, TypeError, "a kernel must be a Tensor"),
        ({"kernels": [torch.ones(3).long(), None]}, TypeError, "a kernel"),
        ({"input": torch.ones(1, 1, 4, 4).bool()}, TypeError, "bool"),
        ({"padding_mode": "edge"}, ValueError, "padding_mode"),
        ({"fill": 1.0}, ValueError, "only padding_mode='constant'"),
        ({"fill": [1.0, 2.0], "padding_mode": "constant"}, RuntimeError, "1 channels"),
    ],
)
def test_errors_name_the_cause(arguments, error, message):
    usual = {"input": torch.ones(1, 1, 4, 4), "kernels": [torch.ones(3)] * 2}
    with pytest.raises(error, match=message):
        gridwarp.separable_filter(**usual | arguments)
