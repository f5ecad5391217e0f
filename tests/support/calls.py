"""One small call of each public function, for the tests of torch's toolchain."""

from collections.abc import Callable
from typing import NamedTuple, Optional

import pytest
import torch

import gridwarp

# The packed options of _separable for bspline3 with its prefilter.
PREFILTERING = [5, 1, 0, 0, 0, 0, -1, 0]


class Call(NamedTuple):
    function: Callable
    shapes: Callable  # from a length n to the shapes of the tensors

    def tensors(self, device="cpu", dtype=torch.float32, n=5):
        return tuple(
            (0.7 * torch.randn(shape, dtype=dtype, device=device)).requires_grad_()
            for shape in self.shapes(n)
        )


def grid_sample(image, grid):
    return gridwarp.grid_sample(
        image, grid, "bicubic", ["constant", "reflection"], fill=[1.0, 2.0, 3.0]
    )


def warp_affine(image, theta):
    return gridwarp.warp_affine(image, theta, [image.shape[3], 4], padding_mode="border")


def warp_flow(image, flow):
    return gridwarp.warp_flow(image, flow, padding_mode="circular", channels_last=True)


def splat(values, grid):
    return gridwarp.splat(values, grid, [4, values.shape[2] + 1])


def affine_grid(theta):
    return gridwarp.affine_grid(theta, [theta.shape[0], 1, 4, theta.shape[0] + 2])


def resize(image):
    return gridwarp.resize(image, [2 * image.shape[2], 4], "bilinear", "half_pixel")


def interpolate(image):
    return gridwarp.interpolate(image, scale_factor=(0.7, 1.5), mode="bicubic", antialias=True)


def antialiased_warp(image):
    # A graph could not capture a copy from the host.
    theta = torch.cos(1.2 * torch.arange(6, device=image.device) - 0.3).view(1, 2, 3)
    return gridwarp.warp_affine(image, theta, [3, 2], padding_mode="reflection", antialias=True)


def spline_warp(image, theta):
    return gridwarp.warp_affine(image, theta, None, "bspline3", "border", fill=0.5, extent="edges")


def spline_splat(values, grid):
    return gridwarp.splat(values, grid, [4, values.shape[2] + 1], "bspline2")


def spline_resize(image):
    return gridwarp.resize(image, [2 * image.shape[2], 4], "bspline5", "half_pixel")


def spline_filter(image):
    return gridwarp.spline_filter(image, "bspline4", ["circular", "reflection"], True)


def separable_filter(image, kernel):
    kernels: list[Optional[torch.Tensor]] = [kernel, kernel]
    return gridwarp.separable_filter(image, kernels, ["constant", "reflection"], fill=0.5)


def deformable_attention(value, locations, weights):
    shapes = [(value.shape[1] // 2 - 2, 2), (1, 4)]
    return gridwarp.deformable_attention(value, shapes, locations, weights, [1, 2])


def deform_conv2d(image, offset, weight, bias, mask):
    return gridwarp.deform_conv2d(image, offset, weight, bias, 1, [1, 0], 1, mask)


CALLS = [
    Call(grid_sample, lambda n: [(2, 3, n, n + 1), (2, n + 2, 4, 2)]),
    Call(warp_affine, lambda n: [(2, 3, n, n + 1), (2, 2, 3)]),
    Call(warp_flow, lambda n: [(2, 3, n, n + 1), (2, 2, n, n + 1)]),
    Call(splat, lambda n: [(2, 3, n), (2, n, 2)]),
    Call(affine_grid, lambda n: [(n, 2, 3)]),
    Call(resize, lambda n: [(2, 3, n, n + 1)]),
    Call(interpolate, lambda n: [(2, 3, n, n + 1)]),
    Call(antialiased_warp, lambda n: [(2, 3, n, n + 1)]),
    Call(spline_warp, lambda n: [(2, 3, n, n + 1), (2, 2, 3)]),
    Call(spline_splat, lambda n: [(2, 3, n), (2, n, 2)]),
    Call(spline_resize, lambda n: [(2, 3, n, n + 1)]),
    Call(spline_filter, lambda n: [(2, 3, n, n + 1)]),
    Call(separable_filter, lambda n: [(2, 3, n, n + 1), (3,)]),
    Call(
        deform_conv2d,
        lambda n: [(2, 4, n, 3), (2, 12, n, 3), (6, 2, 3, 1), (6,), (2, 6, n, 3)],
    ),
    Call(deformable_attention, lambda n: [(2, 2 * n + 4, 2, 3), (2, n, 2, 3, 2), (2, n, 2, 3)]),
]
each_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.function.__name__)


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def with_gradients(function, tensors):
    output = function(*tensors)
    return output, *torch.autograd.grad(output.square().sum(), tensors)
