"""mode="label" and resize_argmax. The random calls of the samplers and resize draw labels too."""

import math

import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st

import gridwarp
from tests.support.calls import Wrapper
from tests.support.cases import INTEGERS, MODES, random_resize, to_device
from tests.support.memory import scratch_bytes
from tests.support.project import HAS_TORCHSCRIPT, examples


def vote(square, y, x, device, dtype=torch.int64, **options):
    labels = torch.tensor([[square]], dtype=dtype, device=device)
    grid = torch.tensor([[[x, y]]], device=device)
    return gridwarp.grid_sample(labels, grid, "label", pixel_coords=True, **options).item()


def test_the_largest_total_wins_over_the_nearest_pixel(kernels):
    assert vote([[9, 4], [4, 4]], 0.4, 0.4, kernels) == 4
    assert vote([[9, 4], [4, 4]], 0.2, 0.2, kernels) == 9


def test_a_tie_goes_to_the_nearest_pixel_with_halves_rounded_up(kernels):
    assert vote([[1, 2], [3, 4]], 0.5, 0.5, kernels) == 4
    assert vote([[1, 2], [3, 4]], 0.0, 0.5, kernels) == 2


def test_a_tie_without_the_nearest_pixel_goes_to_the_lowest(kernels):
    cube = torch.tensor([8, 8, 8, -3, -3, -3, 5, 6], device=kernels).view(1, 1, 2, 2, 2)
    assert gridwarp.grid_sample(cube, torch.zeros(1, 1, 3, device=kernels), "label") == -3


def test_outside_taps_vote_for_the_fill(kernels):
    square, options = [[1, 2], [3, 4]], {"padding_mode": "constant", "fill": 7}
    assert vote(square, -0.4, -0.4, kernels, **options) == 7
    assert vote(square, -0.2, -0.2, kernels, **options) == 1


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_labels_keep_every_bit(kernels, dtype):
    top = torch.iinfo(dtype).max
    assert vote([[top, top - 1], [top - 1, top - 1]], 0.4, 0.4, kernels, dtype) == top - 1


def test_bool_labels(kernels):
    assert vote([[True, False], [False, False]], 0.4, 0.4, kernels, torch.bool) is False
    mask = torch.tensor([[[True, False]]], device=kernels)
    assert gridwarp.resize(mask, [4], "label", "half_pixel").tolist() == [[[1, 1, 0, 0]]]


def test_a_fill_that_becomes_another_label_warns():
    with pytest.warns(UserWarning, match="uint8 cannot hold the fill -1"):
        assert vote([[1]], 5.0, 5.0, "cpu", torch.uint8, padding_mode="constant", fill=-1) == 0


@examples(1 / 2)
@given(st.integers(0, 2**31), st.integers(1, 3))
def test_resize_argmax_is_the_argmax_of_resize(kernels, seed, threads):
    torch.set_num_threads(threads)
    input, (*arguments, _) = random_resize(
        seed, [*MODES, "bilinear", "bilinear", "bicubic", "area"]
    )
    if input.is_floating_point() and seed % 2:
        input = input.round().masked_fill(input > 2.5, math.nan)
    note(f"{input.shape} {input.stride()} {input.dtype} {arguments}")
    input = to_device(input, kernels)
    expected = gridwarp.resize(input, *arguments).double().argmax(1)
    assert torch.equal(gridwarp.resize_argmax(input, *arguments), expected)


def test_resize_argmax_stores_no_channel():
    logits = torch.randn(1, 25, 40, 50, 60)
    for layout in (logits, logits.to(memory_format=torch.channels_last_3d), logits[..., 5:, 5:]):
        assert scratch_bytes(lambda x=layout: gridwarp.resize_argmax(x, [80, 100, 120])) < 2**20


def segment(logits, theta):
    labels = gridwarp.resize_argmax(logits, [2 * logits.shape[2], 7])[:, None]
    return gridwarp.resize(gridwarp.warp_affine(labels, theta, mode="label"), [6, 6], "label")


def test_the_toolchain(device):
    tensors = torch.randn(2, 4, 5, 6, device=device), torch.randn(2, 2, 3, device=device)
    expected = segment(*tensors)
    versions = [
        torch.compile(segment, fullgraph=True, dynamic=True, backend="aot_eager"),
        torch.export.export(Wrapper(segment), tensors).run_decompositions().module(),
        lambda *tensors: torch.vmap(segment)(*(t[:, None] for t in tensors))[:, 0],
        *([torch.jit.script(segment)] if HAS_TORCHSCRIPT else []),
    ]
    for version in versions:
        assert torch.equal(version(*tensors), expected)
    assert segment(*(t.to("meta") for t in tensors)).shape == expected.shape
    assert segment(*(t[:0] for t in tensors)).shape == (0, 1, 6, 6)
