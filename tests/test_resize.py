import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st

import gridwarp
import reference
from cases import assert_matches, random_resize, resize_adjoint, to_device


@given(st.integers(0, 2**31), st.integers(1, 3))
def test_values_and_gradients_match_the_reference(kernels, seed, threads):
    torch.set_num_threads(threads)
    input, arguments = random_resize(seed)
    note(f"{input.shape} {input.stride()} {input.dtype} {arguments}")
    leaf = to_device(input, kernels).requires_grad_(input.is_floating_point())
    output = gridwarp.resize(leaf, *arguments, prefilter=False)
    assert_matches(
        output, reference.resize(input, *arguments), slack=0 if arguments[1] == "nearest" else 16
    )
    if leaf.requires_grad:
        grad = torch.randn_like(output)
        (actual,) = torch.autograd.grad(output, leaf, grad)
        terms = grad.numel() / input.numel() * max(input.shape[2:])
        assert_matches(
            actual, resize_adjoint(input, arguments, grad.cpu()), slack=16 + 4 * terms**0.5
        )


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint16, torch.uint64, torch.complex128], ids=str
)
def test_nearest_takes_every_dtype(device, dtype):
    image = torch.tensor([[[0, 1, 0]]]).to(dtype).to(device)
    assert gridwarp.resize(image, [6]).tolist() == [[[0, 0, 1, 1, 0, 0]]]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_nan_reaches_only_the_pixels_that_read_it(kernels, mode):
    image = torch.zeros(1, 1, 40, device=kernels, requires_grad=True)
    output = gridwarp.resize(image, [13], mode, "half_pixel")
    grad = torch.zeros_like(output)
    grad[0, 0, 5] = torch.nan
    (actual,) = torch.autograd.grad(output, image, grad)
    assert actual.isnan().nonzero()[:, 2].tolist() == ([16] if mode == "nearest" else [16, 17])
