"""deform_conv2d against a reference, a plain convolution, and its own finite differences."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import gridwarp
from tests.support import convolution_cases
from tests.support.convolution_cases import random_convolution, result_and_gradients
from tests.support.memory import scratch_bytes
from tests.support.patch_cases import counting
from tests.support.project import examples, needs_torchscript


def on(device, call):
    return {name: v.to(device) if torch.is_tensor(v) else v for name, v in call.items()}


def small_call(**changes):
    shapes = {"input": (2, 4, 5, 6), "offset": (2, 24, 3, 5), "weight": (6, 2, 3, 2)}
    shapes |= {"bias": (6,), "mask": (2, 12, 3, 5)}
    return {name: torch.randn(shape) for name, shape in shapes.items()} | changes


@examples(1 / 4)
@given(st.integers(0, 2**31))
def test_random_calls(device, seed):
    call = random_convolution(seed)
    expected = result_and_gradients(convolution_cases.deform_conv2d, call)
    actual = result_and_gradients(gridwarp.deform_conv2d, on(device, call))
    assert_close(actual, expected, check_device=False)
    unrecorded = gridwarp.deform_conv2d(**on(device, call))
    assert_close(unrecorded, actual[0])
    assert unrecorded.is_contiguous() and actual[0].is_contiguous()


@pytest.mark.parametrize("shape", [(2, 16, 130, 151), (90, 16, 19, 21)], ids=["points", "items"])
def test_chunks(device, shape):
    call = {"input": torch.randn(shape), "offset": torch.randn(shape[0], 18, *shape[2:])}
    call |= {"weight": torch.randn(4, 8, 3, 3), "bias": torch.randn(4)}
    call["mask"] = torch.rand(shape[0], 9, *shape[2:])
    call = {name: tensor.double() for name, tensor in call.items()}
    call |= {"stride": [1, 1], "padding": [1, 1], "dilation": [1, 1]}
    expected = result_and_gradients(convolution_cases.deform_conv2d, call)
    with counting() as counts:
        assert_close(gridwarp.deform_conv2d(**on(device, call)).cpu(), expected[0])
    assert counts["gridwarp::_sample"] > 3
    actual = result_and_gradients(gridwarp.deform_conv2d, on(device, call))
    assert_close(actual, expected, check_device=False)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_without_offsets_it_is_a_convolution(device, rank):
    input = torch.randn(2, 4, *[7] * rank, dtype=torch.float64, device=device)
    weight = input.new_empty(6, 2, *[2] * rank).normal_()
    expected = getattr(F, f"conv{rank}d")(input, weight, None, 2, 1, 3, groups=2)
    offset = input.new_zeros(2, rank * 2**rank, *expected.shape[2:])
    assert_close(gridwarp.deform_conv2d(input, offset, weight, None, 2, 1, 3), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_keeps_float32_positions(device, dtype):
    input, weight = torch.rand(1, 4, 3000).to(dtype), torch.rand(2, 4, 3).to(dtype)
    offset = torch.randn(1, 3, 2998)
    expected = gridwarp.deform_conv2d(input.double(), offset.double(), weight.double())
    actual = gridwarp.deform_conv2d(input.to(device), offset.to(device), weight.to(device))
    assert_close(actual.cpu(), expected.to(dtype), rtol=2 * torch.finfo(dtype).eps, atol=0)


def test_a_long_axis_keeps_its_positions():
    stripes = (torch.arange(300_000) % 2).float().view(1, 1, -1)
    result = gridwarp.deform_conv2d(stripes, torch.full_like(stripes, 0.3), torch.ones(1, 1, 1))
    assert_close(result[0, 0, -4:-2], torch.tensor([0.3, 0.7]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "groups"),
    [
        ((2, 128, 100, 136), 1),
        ((1, 32, 500, 600), 4),
        ((1, 1, 1500, 1500), 1),
        ((600, 64, 9, 9), 1),
    ],
)
def test_inference_needs_little_scratch(shape, groups):
    input, weight = torch.randn(shape), torch.randn(shape[1], shape[1], 3, 3)
    offset, mask = (torch.rand(shape[0], n * groups, *shape[2:]) for n in (18, 9))
    call = {"padding": 1, "mask": mask}
    assert scratch_bytes(lambda: gridwarp.deform_conv2d(input, offset, weight, **call)) < 64e6


def test_an_empty_batch():
    call = small_call()
    call |= {name: call[name][:0] for name in ("input", "offset", "mask")}
    result, *gradients = result_and_gradients(gridwarp.deform_conv2d, call)
    assert result.shape == (0, 6, 3, 5)
    assert_close(gradients[2], torch.zeros_like(call["weight"]))


@needs_torchscript
def test_a_script_takes_numbers_and_lists():
    call, scripted = small_call(), torch.jit.script(gridwarp.deform_conv2d)
    assert_close(scripted(**call, stride=1, padding=[0, 0]), gridwarp.deform_conv2d(**call))


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"input": torch.ones(4, 5, 6)}, RuntimeError, "unsqueeze"),
        ({"input": torch.ones(2, 5, 5, 6)}, RuntimeError, "groups divides"),
        ({"input": torch.ones(2, 8, 5, 6)}, RuntimeError, "groups divides"),
        ({"input": torch.ones(2, 4, 2, 6)}, RuntimeError, "spans 3 pixels of spatial axis 0"),
        ({"input": torch.ones(2, 4, 5, 6).long()}, TypeError, "input must"),
        ({"weight": torch.ones(6, 2, 3)}, RuntimeError, "with 2 kernel axes"),
        ({"weight": torch.ones(6, 0, 3, 2)}, RuntimeError, "no length of 0"),
        ({"weight": torch.ones(6, 2, 3, 2).double()}, TypeError, "weight must have the input's"),
        ({"weight": None}, TypeError, "weight must be a Tensor"),
        ({"offset": torch.ones(2, 24, 3, 6)}, RuntimeError, r"output's size \[3, 5\]"),
        ({"offset": torch.ones(2, 18, 3, 5)}, RuntimeError, r"offset_groups \* 12"),
        ({"offset": torch.ones(1, 24, 3, 5)}, RuntimeError, r"offset must have shape \(2,"),
        ({"offset": torch.ones(24)}, RuntimeError, "offset must have shape"),
        ({"offset": torch.ones(2, 36, 3, 5)}, RuntimeError, "3 groups, which do not divide"),
        ({"mask": torch.ones(2, 6, 3, 5)}, RuntimeError, r"mask must have shape \[2, 12, 3, 5\]"),
        ({"bias": torch.ones(5)}, RuntimeError, r"bias must have shape \[6\]"),
        ({"stride": 0}, ValueError, "stride must be one number from 1"),
        ({"stride": 1.0}, TypeError, "stride must be"),
        ({"padding": -1}, ValueError, "padding must be one number from 0"),
        ({"dilation": (1, 1, 1)}, ValueError, "each of the 2 spatial axes"),
        ({"dilation": 2**40}, ValueError, "dilation must be"),
    ],
)
def test_what_does_not_fit_is_named(changes, error, cause):
    with pytest.raises(error, match=f"gridwarp: .*{cause}"):
        gridwarp.deform_conv2d(**small_call(**changes))
