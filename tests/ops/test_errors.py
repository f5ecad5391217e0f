"""Bad input gets an error of the right kind that names the cause."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import gridwarp
from gridwarp import (
    affine_grid,
    grid_sample,
    resize,
    resize_argmax,
    splat,
    spline_filter,
    warp_affine,
    warp_flow,
)
from tests.support.calls import PREFILTERING, each_call

IMAGE, GRID, THETA = torch.zeros(2, 3, 4, 5), torch.zeros(2, 6, 7, 2), torch.zeros(2, 2, 3)
VALUES = torch.zeros(2, 3, 6, 7)
ops = torch.ops.gridwarp
OPTIONS = [0, 2, *[0] * 11]


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "mode must be one of 'nearest', .* got 'cosine'", {"mode": "cosine"}),
        (
            ValueError,
            "padding_mode must be one of 'zeros', .* got 'wrap'",
            {"padding_mode": "wrap"},
        ),
        (ValueError, "each of the 2 spatial axes, but got 3", {"padding_mode": ["zeros"] * 3}),
        (ValueError, "padding_mode .* got ''", {"padding_mode": []}),
        (ValueError, "indexing .* got 'yx'", {"indexing": "yx"}),
        (ValueError, "only padding_mode='constant' or an extent uses it", {"fill": 1.0}),
        (ValueError, "cubic_coeff_a must be a finite", {"cubic_coeff_a": torch.nan}),
        (
            RuntimeError,
            "each of the 3 channels, but got 2",
            {"padding_mode": "constant", "fill": [1, 2]},
        ),
        (RuntimeError, "each of the 3 channels, but got 2", {"fill": [0, 0]}),
        (ValueError, "nearest_mode must be one of .* got 'floor'", {"nearest_mode": "floor"}),
        (ValueError, "extent must be one of .* got 'centres'", {"extent": "centres"}),
        (TypeError, "extent must be a str", {"extent": None}),
        (TypeError, "mode='label' .* torch.float32", {"mode": "label"}),
        (TypeError, "prefilter must be a bool", {"prefilter": "no"}),
        (TypeError, "mode must be a str, but got int", {"mode": 1}),
        (TypeError, "padding_mode must be a str or a list", {"padding_mode": None}),
        (TypeError, "align_corners must be a bool, but got str", {"align_corners": "yes"}),
        (TypeError, "fill must be a real number", {"fill": 1j}),
        (TypeError, "fill must be a real number", {"fill": np.zeros((3, 1))}),
        (TypeError, "fill must be a real number", {"fill": np.array(1j)}),
        (TypeError, "requires_grad=True", {"fill": torch.zeros(3, requires_grad=True)}),
        (TypeError, "fill must be on the CPU.* meta", {"fill": torch.zeros(3, device="meta")}),
        (TypeError, "cubic_coeff_a must be a real number", {"cubic_coeff_a": "a"}),
    ],
)
def test_bad_options(error, message, options):
    for function, coords in [(grid_sample, GRID), (warp_affine, THETA), (warp_flow, IMAGE[:, :2])]:
        with pytest.raises(error, match=message):
            function(IMAGE, coords, **options)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            TypeError,
            "input must be a Tensor, but got ndarray",
            lambda: grid_sample(IMAGE.numpy(), GRID),
        ),
        (TypeError, "grid must be a Tensor, but got NoneType", lambda: grid_sample(IMAGE, None)),
        (
            TypeError,
            "grid must be float16.* got torch.int64",
            lambda: grid_sample(IMAGE, GRID.long()),
        ),
        (
            TypeError,
            "input must be float16.* got torch.float8_e5m2",
            lambda: grid_sample(IMAGE.to(torch.float8_e5m2), GRID),
        ),
        (TypeError, "bool input cannot be interpolated", lambda: grid_sample(IMAGE.bool(), GRID)),
        (TypeError, "values must be float16", lambda: splat(VALUES.int(), GRID, [4, 5])),
        (
            TypeError,
            "size must be a sequence of ints, but got float",
            lambda: resize(IMAGE, [2.5, 2]),
        ),
        (
            TypeError,
            "a bool input cannot be interpolated",
            lambda: resize(IMAGE.bool(), [2, 2], "linear"),
        ),
        (
            ValueError,
            "fill must be finite",
            lambda: grid_sample(IMAGE.byte(), GRID, padding_mode="constant", fill=torch.nan),
        ),
        (
            ValueError,
            "coordinate_mode .* got 'x'",
            lambda: resize(IMAGE, [2, 2], coordinate_mode="x"),
        ),
        (TypeError, "mode='label' .* torch.float32", lambda: resize(IMAGE, [2, 2], "label")),
        (ValueError, "has no adjoint", lambda: splat(VALUES, GRID, [4, 5], "label")),
        (TypeError, "bool input", lambda: grid_sample(IMAGE.bool(), GRID, "bspline3")),
        (ValueError, "spline.* 'cubic'", lambda: spline_filter(IMAGE, "cubic")),
        (
            ValueError,
            "'reflection' or 'circular'",
            lambda: spline_filter(IMAGE, padding_mode="zeros"),
        ),
        (RuntimeError, "needs from 1 to", lambda: resize_argmax(IMAGE[:, :0], [2, 2])),
        (TypeError, "complex", lambda: resize_argmax(IMAGE.cfloat(), [2, 2])),
        (RuntimeError, "size must have length at least 1", lambda: resize_argmax(IMAGE, [0, 2])),
        (
            RuntimeError,
            r"with its margins .*at most 2\^31 - 1",
            lambda: grid_sample(IMAGE[..., :1].expand(2, 3, 4, 2**31 - 9), GRID, "bspline3"),
        ),
        (
            RuntimeError,
            "coefficients of an axis of length 4 have length 28",
            lambda: ops._separable(IMAGE, [4, 5], PREFILTERING, [0, 0], [], []),
        ),
        (
            ValueError,
            "lists of _separable",
            lambda: ops._separable(IMAGE, [4, 5], PREFILTERING, [0], [], []),
        ),
        (ValueError, "nearest_mode .* got 'x'", lambda: resize(IMAGE, [2, 2], nearest_mode="x")),
        (
            ValueError,
            "instruction set 'mmx' is not available",
            lambda: gridwarp.set_instruction_set("mmx"),
        ),
        (
            RuntimeError,
            r"1 to 3 spatial axes, but got \[4, 5\]",
            lambda: grid_sample(IMAGE[0, 0], GRID),
        ),
        (
            RuntimeError,
            r"grid must have shape \(N, \*points, 2\)",
            lambda: grid_sample(IMAGE, GRID[..., :1]),
        ),
        (RuntimeError, "at least one point axis", lambda: grid_sample(IMAGE, GRID[:, 0, 0])),
        (RuntimeError, "same batch size", lambda: grid_sample(IMAGE, GRID.repeat(2, 1, 1, 1))),
        (
            RuntimeError,
            "axis of input must have length at least 1",
            lambda: grid_sample(IMAGE[:, :, :0], GRID),
        ),
        (
            RuntimeError,
            "same device, but got cpu and meta",
            lambda: grid_sample(IMAGE, GRID.to("meta")),
        ),
        (
            RuntimeError,
            r"at most 2\^31 - 1",
            lambda: grid_sample(IMAGE[..., :1].expand(2, 3, 4, 2**31), GRID),
        ),
        (RuntimeError, r"at most 2\^31 - 1", lambda: resize(IMAGE, [2**31, 2])),
        (TypeError, "ints, but got float", lambda: resize(IMAGE, np.ones(2))),
        (TypeError, "ints, but got torch.float32", lambda: resize(IMAGE, torch.ones(2))),
        (
            RuntimeError,
            r"theta must have shape \(N, 2, 3\) or",
            lambda: warp_affine(IMAGE, THETA[:, :, :2]),
        ),
        (
            RuntimeError,
            "size must have one entry for each of the 2",
            lambda: warp_affine(IMAGE, THETA, IMAGE.shape),
        ),
        (
            RuntimeError,
            "size must have length at least 0",
            lambda: warp_affine(IMAGE, THETA, [-1, 2]),
        ),
        (RuntimeError, "flow must have shape", lambda: warp_flow(IMAGE, IMAGE[:, :2, :2])),
        (RuntimeError, "same point axes", lambda: splat(IMAGE, GRID, [4, 5])),
        (RuntimeError, r"size must be \(N, C, H, W\)", lambda: affine_grid(THETA, [4, 5])),
        (RuntimeError, "one matrix for each of the 3", lambda: affine_grid(THETA, [3, 1, 4, 5])),
        (
            RuntimeError,
            r"theta must have shape \(N, 3, 4\)",
            lambda: affine_grid(THETA, [2, 1, 4, 5, 6]),
        ),
        (RuntimeError, "size must have length at least 1", lambda: resize(IMAGE, [0, 2])),
        # The primitives can be called directly, or from a damaged saved program.
        (
            ValueError,
            "options must have 13 entries",
            lambda: ops._sample(IMAGE, GRID, [], [0], [-0.75]),
        ),
        (
            ValueError,
            "upgrade gridwarp",
            lambda: ops._sample(IMAGE, GRID, [], OPTIONS * 3, [-0.75]),
        ),
        (ValueError, "upgrade gridwarp", lambda: ops._resize(IMAGE, [2, 2], [1] * 20)),
        (
            ValueError,
            "unknown value 3",
            lambda: ops._sample(IMAGE, GRID, [], [0, 3, *OPTIONS[2:]], [-0.75]),
        ),
        (
            ValueError,
            "unknown value 9",
            lambda: ops._sample(IMAGE, GRID, [], [9, *OPTIONS[1:]], [-0.75]),
        ),
        (ValueError, "cubic_coeff_a", lambda: ops._sample(IMAGE, GRID, [], OPTIONS, [])),
        (
            RuntimeError,
            "grad must have shape",
            lambda: ops._sample_backward(IMAGE, IMAGE, GRID, OPTIONS, [-0.75], [True, True]),
        ),
    ],
)
def test_bad_calls(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("size", [[2**31 - 1] * 3, [2**21, 2**21, 2**19]])
@pytest.mark.parametrize("batch", [0, 1])
def test_an_output_size_that_overflows(batch, size):
    volume, theta = torch.zeros(batch, 1, 2, 2, 2), torch.zeros(batch, 3, 4)
    for call in [
        lambda: warp_affine(volume, theta, size),
        lambda: splat(volume, torch.zeros(batch, 2, 2, 2, 3), size),
        lambda: affine_grid(theta, [batch, 1, *size]),
        lambda: resize(volume, size),
        lambda: resize(volume, size, "bspline3"),
        lambda: resize_argmax(volume, size),
    ]:
        with pytest.raises(RuntimeError, match=r"gridwarp: the output size is too large.*overflow"):
            call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: grid_sample(IMAGE[0], GRID),
        lambda: grid_sample(IMAGE[0], GRID[0], padding_mode=["zeros", "border"]),
        lambda: grid_sample(IMAGE[0, 0], GRID),
        lambda: grid_sample(IMAGE, GRID[0]),
        lambda: grid_sample(IMAGE, GRID[0, 0]),
        lambda: warp_affine(IMAGE[0], THETA),
        lambda: warp_affine(IMAGE[:, 0], THETA[0], [4, 4]),
        lambda: warp_affine(IMAGE, THETA[0]),
        lambda: warp_affine(IMAGE, torch.zeros(1, 3, 4)),
        lambda: warp_flow(IMAGE[0], IMAGE[:, :2]),
        lambda: warp_flow(IMAGE[0], IMAGE[0, :2]),
        lambda: warp_flow(IMAGE, IMAGE[0, :2]),
        lambda: splat(VALUES[0], GRID, [4, 5]),
        lambda: splat(VALUES[0, 0], GRID, [4, 5]),
        lambda: affine_grid(THETA[0], [1, 1, 4, 5]),
        lambda: resize(IMAGE[0], [8, 8]),
    ],
)
def test_a_missing_axis_is_named(call):
    with pytest.raises(
        RuntimeError, match=r"batch (axis is missing|or channel axis|and channel axes)"
    ):
        call()


def attend(value, locations, weights):
    return gridwarp.deformable_attention(value, [(2, 5), (1, 4)], locations, weights, [1, 2])


@pytest.mark.filterwarnings("ignore::UserWarning")
@each_call
@pytest.mark.parametrize(
    ("kind", "convert"),
    [
        ("sparse", torch.Tensor.to_sparse),
        ("mkldnn", torch.Tensor.to_mkldnn),
        ("nested", lambda t: torch.nested.nested_tensor(list(t))),
        ("nested", lambda t: torch.nested.nested_tensor([*t[None]], layout=torch.jagged)),
        ("quantized", lambda t: torch.quantize_per_tensor(t, 0.1, 0, torch.qint8)),
    ],
    ids=["sparse", "mkldnn", "nested", "jagged", "quantized"],
)
def test_a_tensor_that_is_not_dense_is_named(call, kind, convert):
    name = call.function.__name__
    name = {"spline_warp": "warp_affine", "spline_filter": name}.get(
        name, name.removeprefix("spline_")
    )
    sizes = {"splat": [[4, 5]], "affine_grid": [[5, 1, 4, 5]], "resize": [[4, 5]]}.get(name, [])
    own = {"deformable_attention": attend, "antialiased_warp": call.function}
    function = own.get(name) or getattr(gridwarp, name)
    function = call.function if name in ("deform_conv2d", "separable_filter") else function
    tensors = [tensor.detach() for tensor in call.tensors()]
    for place in range(len(tensors)):
        given = [convert(t) if i == place else t for i, t in enumerate(tensors)]
        with pytest.raises(TypeError, match=f"must be a dense tensor, but got an? {kind} one"):
            function(*given, *sizes)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("grad", [IMAGE, VALUES[:1], VALUES[:, :1], VALUES[0, 0], VALUES.double()])
def test_a_wrong_gradient_is_named(grad, requires_grad):
    grad = grad.clone().requires_grad_(requires_grad)
    with pytest.raises(RuntimeError, match="grad must have shape"):
        ops._sample_backward(grad, IMAGE, GRID, OPTIONS, [-0.75], [True, True])


def freed(tensor, bytes_left=0):
    """What FSDP does to a parameter between its uses."""
    tensor.untyped_storage().resize_(bytes_left)
    return tensor


def refuses_freed_storage():
    # A view of such a tensor is refused by torch itself.
    return pytest.raises(RuntimeError, match=r"it was freed or resized|out of bounds for storage")


@each_call
@pytest.mark.parametrize("bytes_left", [0, 4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_freed_storage_is_refused(device, call, dtype, bytes_left):
    for place in range(len(call.tensors())):
        tensors = call.tensors(device, dtype)
        freed(tensors[place], bytes_left)
        with refuses_freed_storage(), torch.autocast(device, torch.bfloat16):
            call.function(*tensors)
        with refuses_freed_storage(), forward_ad.dual_level():
            tensors = list(call.tensors(device, dtype))
            tangent = torch.ones_like(tensors[place])
            tensors[place] = forward_ad.make_dual(tensors[place], tangent)
            freed(tangent, bytes_left)
            call.function(*tensors)


@each_call
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_freed_storage_is_refused_in_backward(device, call, dtype, create_graph):
    # The linear operators, which have one tensor, do not need it for their gradient.
    # A spline keeps its coefficients in place of its data.
    first = int(call.function.__name__.startswith("spline"))
    count = len(call.tensors())
    # The convolution's other tensors go to torch's operators.
    last = 0 if call.function.__name__ == "deform_conv2d" else count
    for place in range(first, last + 1) if count > 1 else (-1,):
        tensors = call.tensors(device, dtype)
        output = call.function(*tensors)
        grad = torch.ones_like(output)
        freed([*tensors, grad][place])
        with refuses_freed_storage():
            torch.autograd.grad(output, tensors, grad, create_graph=create_graph)


def test_freed_storage_is_refused_for_complex_data_and_by_the_primitives():
    for call in [
        lambda: grid_sample(freed(IMAGE.cfloat()), GRID),
        lambda: splat(freed(VALUES.cfloat()), GRID, [4, 5]),
        lambda: resize(freed(IMAGE.cfloat()), [4, 4]),
        lambda: ops._sample(IMAGE, freed(GRID.clone()), [], OPTIONS, [-0.75]),
        lambda: ops._splat(freed(VALUES.clone()), GRID, [4, 5], OPTIONS, [-0.75]),
        lambda: ops._affine_grid(freed(THETA.clone()), [4, 5], True),
        lambda: ops._affine_grid_adjoint(freed(GRID.clone()), True),
        lambda: ops._resize(freed(IMAGE.clone()), [4, 4], [1, 0, 0, 1]),
    ]:
        with pytest.raises(RuntimeError, match="it was freed or resized"):
            call()
