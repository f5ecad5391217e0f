"""Defaults, layouts and refusals of the compat functions. tests/peers runs the real systems."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import gridwarp
from gridwarp.compat import onnx, paddle, tensorflow, tvm
from tests.support.calls import Wrapper
from tests.support.cases import FLOATS, INTEGERS
from tests.support.project import needs_torchscript

IMAGE, GRID, THETA = torch.randn(2, 3, 4, 5), torch.randn(2, 6, 7, 2), torch.randn(2, 2, 3)
NHWC, VOLUME = IMAGE.movedim(1, -1).contiguous(), torch.randn(2, 3, 4, 5, 6)


def test_defaults_and_layouts():
    loose, aligned = (F.grid_sample(IMAGE, GRID, align_corners=a) for a in (False, True))
    assert_close(onnx.grid_sample(IMAGE, GRID), loose)
    assert_close(paddle.grid_sample(IMAGE, GRID), aligned)
    assert_close(tvm.grid_sample(IMAGE, GRID.movedim(-1, 1).contiguous()), aligned)
    assert_close(
        tensorflow.grid_sample(NHWC, GRID), loose.movedim(1, -1).contiguous(), check_stride=True
    )
    loose, aligned = (F.affine_grid(THETA, [2, 3, 6, 7], align_corners=a) for a in (False, True))
    assert_close(onnx.affine_grid(THETA, [2, 3, 6, 7]), loose)
    assert_close(paddle.affine_grid(THETA, torch.tensor([2, 3, 6, 7])), aligned)
    assert_close(tvm.affine_grid(THETA, (6, 7)), aligned.movedim(-1, 1))
    assert_close(tvm.affine_grid(THETA, (6, 7), False), loose.movedim(-1, 1))
    theta = torch.randn(2, 3, 4)
    aligned = F.affine_grid(theta, [2, 1, 4, 5, 6], align_corners=True)
    assert_close(tvm.affine_grid(theta, (4, 5, 6)), aligned.movedim(-1, 1))


def test_paddles_names_change_nothing():
    assert_close(paddle.grid_sample(IMAGE, GRID, name="warp"), paddle.grid_sample(IMAGE, GRID))
    shape = [2, 3, 6, 7]
    assert_close(paddle.affine_grid(THETA, shape, name="grid"), paddle.affine_grid(THETA, shape))


def test_nothing_is_transposed_by_copying():
    channel_first = GRID.movedim(-1, 1).contiguous()
    with torch.profiler.profile() as profile:
        tvm.grid_sample(IMAGE, channel_first)
        tensorflow.grid_sample(NHWC, GRID)
        tensorflow.resize_nearest_neighbor_grad(
            tensorflow.resize_nearest_neighbor(NHWC, [7, 7]), [4, 5]
        )
    assert "aten::copy_" not in {event.name for event in profile.events()}


@pytest.mark.parametrize(
    ("length", "flags", "expected"),
    [
        (4, {}, [0, 0, 1, 2, 3]),
        (4, {"half_pixel_centers": True}, [0, 1, 2, 2, 3]),
        (3, {"align_corners": True}, [0, 1, 1, 2, 2]),
        (3, {"align_corners": True, "legacy_floor": True}, [0, 0, 1, 1, 2]),
    ],
)
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, torch.uint16], ids=str)
def test_tensorflow_nearest_and_its_gradient(device, dtype, length, flags, expected):
    row = torch.arange(length).to(dtype).view(1, 1, length, 1).to(device)
    assert tensorflow.resize_nearest_neighbor(row, [1, 5], **flags).flatten().tolist() == expected
    grads = torch.arange(1, 6).to(dtype).view(1, 1, 5, 1).to(device)
    sums = [sum(j + 1 for j in range(5) if expected[j] == i) for i in range(length)]
    actual = tensorflow.resize_nearest_neighbor_grad(grads, [1, length], **flags)
    assert (actual.dtype, actual.flatten().tolist()) == (dtype, sums)


def test_tensorflow_indices_are_float32(device):
    row = torch.arange(26, device=device).view(1, 1, 26, 1)
    assert tensorflow.resize_nearest_neighbor(row, [1, 22])[0, 0, 11, 0] == 12


@pytest.mark.parametrize("saved", [None, "export", pytest.param("trace", marks=needs_torchscript)])
def test_tensorflow_keeps_its_float32_corners(saved):
    def resize(row):
        return tensorflow.resize_nearest_neighbor(row, [1, 224], True, legacy_floor=True)

    row = torch.arange(256.0).view(1, 1, 256, 1)
    if saved == "export":
        resize = torch.export.export(Wrapper(resize), (row,)).module()
    elif saved == "trace":
        resize = torch.jit.trace(resize, row)
    assert resize(row)[0, 0, -1, 0] == 254


def test_the_tensorflow_gradient_is_differentiable():
    grads = torch.randn(1, 5, 7, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda g: tensorflow.resize_nearest_neighbor_grad(g, [3, 9]), grads
    )


def test_the_circulating_bilinear_sampler_in_pixels():
    row, g = torch.tensor([[[10.0, 20, 30, 40, 50]]]), torch.tensor([[[-1.0], [0], [1]]])
    pixels = ((g + 1) * (5 - 2) / 2).clamp(0.5, 5 - 1.5)
    assert gridwarp.grid_sample(row, pixels, pixel_coords=True).flatten().tolist() == [15, 25, 40]


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            ValueError,
            "mode must be one of 'bilinear', 'nearest'",
            lambda: paddle.grid_sample(IMAGE, GRID, "bicubic"),
        ),
        (
            ValueError,
            "padding_mode .* got 'circular'",
            lambda: onnx.grid_sample(IMAGE, GRID, padding_mode="circular"),
        ),
        (
            ValueError,
            "align_corners must be one of 0, 1",
            lambda: onnx.grid_sample(IMAGE, GRID, "linear"),
        ),
        (ValueError, "layout .* got 'NHWC'", lambda: tvm.grid_sample(IMAGE, GRID, layout="NHWC")),
        (
            ValueError,
            "method in layout NCDHW",
            lambda: tvm.grid_sample(VOLUME, VOLUME, "bicubic", "NCDHW"),
        ),
        (
            ValueError,
            "cannot both be true",
            lambda: tensorflow.resize_nearest_neighbor(NHWC, [2, 2], True, True),
        ),
        (RuntimeError, "x must have 4 or 5 dimensions", lambda: paddle.grid_sample(IMAGE[0], GRID)),
        (RuntimeError, "data in layout NCHW must have 4", lambda: tvm.grid_sample(VOLUME, VOLUME)),
        (RuntimeError, "2 coordinates in dimension 1", lambda: tvm.grid_sample(IMAGE, GRID)),
        (RuntimeError, "must have batch size 2", lambda: onnx.grid_sample(IMAGE, GRID[:1])),
        (RuntimeError, "images must have 4", lambda: tensorflow.grid_sample(NHWC[0], GRID)),
        (TypeError, "images must be a Tensor", lambda: tensorflow.grid_sample(NHWC.numpy(), GRID)),
        (
            TypeError,
            "gradient takes no input of dtype torch.bool",
            lambda: tensorflow.resize_nearest_neighbor_grad(NHWC.bool(), [2, 2]),
        ),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("size", [4, [4], [4, 4, 4], [4, 0], [-1, 4], [4.0, 4], [True, 4], None])
def test_a_size_must_be_two_positive_integers(size):
    for function, tensor in [
        (tensorflow.resize_nearest_neighbor, NHWC),
        (tensorflow.resize_nearest_neighbor_grad, NHWC),
        (tvm.affine_grid, THETA),
    ]:
        with pytest.raises(ValueError, match="must be 2 positive integers"):
            function(tensor, size)
