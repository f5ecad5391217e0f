"""gridwarp.compat against the real frameworks.

Their runtimes do not get along in one process, so each check has its own.
"""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch

from gridwarp import compat

PADDINGS = ("zeros", "border", "reflection")


def close(actual, expected, case):
    np.testing.assert_allclose(actual.detach(), expected, rtol=1e-4, atol=1e-4, err_msg=str(case))


def image_and_grid(rank):
    return torch.randn(2, 3, *[4, 6, 7][:rank]), 5 * torch.rand(2, *[5, 8, 3][:rank], rank) - 2.5


def ties():
    """A row of five with aligned corners, at every half pixel inside it."""
    grid = torch.tensor([[-0.75, 0], [-0.25, 0], [0.25, 0], [0.75, 0]])
    return torch.arange(5.0).expand(1, 1, 3, 5).contiguous(), grid.view(1, 1, 4, 2)


def check_tensorflow():
    import tensorflow as tf

    flags = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    dtypes = [
        np.float32,
        np.float64,
        np.float16,
        np.uint8,
        np.int8,
        np.uint16,
        np.int16,
        np.int32,
        np.int64,
    ]
    random = np.random.default_rng(0)
    for options, dtype, _ in itertools.product(flags, dtypes, range(20)):
        before, after = random.integers(1, 60, (2, 2)).tolist()
        images, grads = ((9 * random.random((2, *s, 3))).astype(dtype) for s in (before, after))
        actual = compat.tensorflow.resize_nearest_neighbor(
            torch.from_numpy(images), after, **options
        )
        yield np.testing.assert_array_equal(
            actual, tf.raw_ops.ResizeNearestNeighbor(images=images, size=after, **options)
        )
        # TensorFlow has no gradient for the other integers, and sums float16 in float16.
        if dtype in (np.float32, np.float64, np.uint8, np.int8, np.int32):
            actual = compat.tensorflow.resize_nearest_neighbor_grad(
                torch.from_numpy(grads), before, **options
            )
            yield np.testing.assert_array_equal(
                actual, tf.raw_ops.ResizeNearestNeighborGrad(grads=grads, size=before, **options)
            )


def check_paddle():
    import paddle

    def compare(name, tensors, *arguments):
        ours = [tensor.clone().requires_grad_() for tensor in tensors]
        theirs = [paddle.to_tensor(tensor.numpy(), stop_gradient=False) for tensor in tensors]
        actual = getattr(compat.paddle, name)(*ours, *arguments)
        expected = getattr(paddle.nn.functional, name)(*theirs, *arguments)
        close(actual, expected.numpy(), (name, arguments))
        grad = torch.randn(actual.shape)
        grads = paddle.grad(expected, theirs, paddle.to_tensor(grad.numpy()))
        for mine, other in zip(torch.autograd.grad(actual, ours, grad), grads, strict=True):
            close(mine, other.numpy(), (name, arguments, "gradient"))

    for rank, align in itertools.product((2, 3), (False, True)):
        yield compare(
            "affine_grid", [torch.randn(2, rank, rank + 1)], [2, 1, *[4, 5, 6][:rank]], align
        )
        for mode, padding in itertools.product(("bilinear", "nearest"), PADDINGS):
            yield compare("grid_sample", image_and_grid(rank), mode, padding, align)
    yield compare("grid_sample", image_and_grid(2))
    yield compare("grid_sample", ties(), "nearest")

    # The trap of docs/porting.md.
    row, ends = torch.tensor([[[[10.0, 20, 40]]]]), torch.tensor([[[[-1.0, 0], [1, 0]]]])
    for padding in PADDINGS[1:]:
        theirs = [paddle.to_tensor(t.numpy(), stop_gradient=False) for t in (row, ends)]
        result = paddle.nn.functional.grid_sample(*theirs, "bilinear", padding)
        slopes = paddle.grad(result.sum(), theirs)[1].numpy()[0, 0, :, 0]
        grid = ends.clone().requires_grad_()
        compat.paddle.grid_sample(row, grid, "bilinear", padding).sum().backward()
        yield np.testing.assert_equal([slopes, grid.grad[0, 0, :, 0].numpy()], [[10, -40], [0, 0]])


def check_tvm():
    """Relay is gone from today's TVM, but the TOPI operators that it lowered to remain."""
    import tvm
    from tvm import te, topi

    def compare(name, tensors, *arguments):
        inputs = [te.placeholder(tuple(tensor.shape), "float32") for tensor in tensors]
        result = getattr(topi.image, name)(*inputs, *arguments)
        module = tvm.compile(te.create_prim_func([*inputs, result]), target="llvm")
        actual = getattr(compat.tvm, name)(*tensors, *arguments)
        arrays = [
            tvm.runtime.tensor(t.contiguous().numpy()) for t in (*tensors, torch.zeros_like(actual))
        ]
        module(*arrays)
        close(actual, arrays[-1].numpy(), (name, arguments))

    yield compare("affine_grid", [torch.randn(2, 2, 3)], (5, 7))
    for size, align in itertools.product([(5, 7), (3, 4, 6)], (False, True)):
        yield compare("affine_grid", [torch.randn(2, len(size), len(size) + 1)], size, align)
    yield compare("affine_grid", [torch.randn(2, 2, 3)], (1, 7), False)
    image, grid = ties()
    yield compare("grid_sample", [image, grid.movedim(-1, 1)], "nearest")
    for layout, methods in (
        ("NCHW", ("nearest", "bilinear", "bicubic")),
        ("NCDHW", ("nearest", "bilinear")),
    ):
        for method, padding, align in itertools.product(methods, PADDINGS, (False, True)):
            image, grid = image_and_grid(len(layout) - 2)
            yield compare(
                "grid_sample", [image, grid.movedim(-1, 1)], method, layout, padding, align
            )


@pytest.mark.parametrize(("framework", "count"), [("tensorflow", 840), ("paddle", 32), ("tvm", 37)])
def test_against(framework, count):
    output = subprocess.check_output([sys.executable, "-m", __name__, framework], text=True)
    assert int(output.split()[-1]) == count


if __name__ == "__main__":
    torch.manual_seed(0)
    print(sum(1 for _ in globals()[f"check_{sys.argv[1]}"]()))
