"""TorchScript, compile, export, autocast and the rest, for every public function."""

import io

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo import compiled_autograd
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import gridwarp
from tests.support.calls import PREFILTERING, Wrapper, each_call, with_gradients
from tests.support.project import needs_torchscript

ops = torch.ops.gridwarp


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def reloaded(program, module):
    file = io.BytesIO()
    module.save(program, file)
    file.seek(0)
    return module.load(file)


@needs_torchscript
@each_call
def test_script_and_trace(device, call):
    example, tensors = call.tensors(device), call.tensors(device, n=7)
    for program in (torch.jit.script(call.function), torch.jit.trace(call.function, example)):
        assert_close(
            with_gradients(reloaded(program, torch.jit), tensors),
            with_gradients(call.function, tensors),
        )


@each_call
def test_compile_with_dynamic_shapes(device, call):
    compiled = torch.compile(call.function, fullgraph=True, dynamic=True)
    for n, stance in ((5, "default"), (9, "fail_on_recompile")):
        tensors = call.tensors(device, n=n)
        with torch.compiler.set_stance(stance):
            assert_close(with_gradients(compiled, tensors), with_gradients(call.function, tensors))


@each_call
def test_compiled_autograd(device, call):
    graphs = []

    def compiler(graph):
        graphs.append(graph)
        return torch.compile(graph, backend="aot_eager", fullgraph=True)

    for n in (5, 6, 7):
        tensors = call.tensors(device, n=n)
        expected = with_gradients(call.function, tensors)[1:]
        loss = call.function(*tensors).square().sum()
        with compiled_autograd._enable(compiler):
            loss.backward()
        assert_close(tuple(tensor.grad for tensor in tensors), expected)
    assert graphs


@each_call
@pytest.mark.parametrize("strict", [False, True])
def test_export(device, call, strict):
    tensors, others = call.tensors(device), call.tensors(device, n=8)
    shapes = tuple([torch.export.Dim.AUTO] * tensor.dim() for tensor in tensors)
    program = torch.export.export(
        Wrapper(call.function), tensors, dynamic_shapes=(shapes,), strict=strict
    )
    for version in (program, program.run_decompositions()):
        assert_close(reloaded(version, torch.export).module()(*others), call.function(*others))


@each_call
def test_checkpointing_inference_mode_meta_and_fx(device, call):
    tensors = call.tensors(device)
    expected = with_gradients(call.function, tensors)
    assert_close(
        with_gradients(lambda *t: checkpoint(call.function, *t, use_reentrant=False), tensors),
        expected,
    )
    with torch.inference_mode():
        assert_close(call.function(*(t.clone() for t in tensors)), expected[0])
    on_meta = with_gradients(call.function, call.tensors("meta"))
    assert [(t.shape, t.stride()) for t in on_meta] == [(t.shape, t.stride()) for t in expected]
    assert_close(torch.fx.symbolic_trace(call.function)(*tensors), expected[0])


def operator_samples(device):
    image, grid, theta = (
        torch.randn(*s, device=device, requires_grad=True)
        for s in [(2, 3, 4, 5), (2, 6, 2), (2, 2, 3)]
    )
    last = image.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    values = torch.randn(2, 3, 6, device=device, requires_grad=True)
    value, locations, weights = (
        torch.rand(*s, device=device, requires_grad=True)
        for s in [(2, 8, 2, 3), (2, 5, 2, 3, 2), (2, 5, 2, 3)]
    )
    attention = (value, [2, 3, 1, 2], locations, weights, [1, 2])
    options, constants = [0, 2, *[0] * 11], [-0.75]
    return {
        "grid_sample": (image, grid, "bicubic", "constant", True, False, "xy", [2.0]),
        "warp_affine": (last, theta, [3, 3]),
        "warp_flow": (image, image.detach()[:, :2].requires_grad_()),
        "splat": (values, grid, [4, 5]),
        "affine_grid": (theta, [2, 1, 4, 5]),
        "resize": (last, [7, 3]),
        "interpolate": (last, None, [0.6, 1.5], "bilinear"),
        "resize_argmax": (last, [7, 3]),
        "spline_filter": (last,),
        "_resize_argmax": (last, [7, 3], [2, 1, 0, 0]),
        "_separable": (last, [7, 3], PREFILTERING, [1, 3], [0.5, 0.7, -0.5] * 2, []),
        "_sample": (last, grid, [], options, constants),
        "_splat": (values, grid, [4, 5], options, constants),
        "_sample_backward": (
            values.detach(),
            last.detach(),
            grid.detach(),
            options,
            constants,
            [True, False],
        ),
        "_affine_grid": (theta, [4, 5], True),
        "_affine_grid_adjoint": (torch.randn(2, 4, 5, 2, device=device, requires_grad=True), True),
        "_resize": (last, [7, 3], [2, 1, 0, 1]),
        "deformable_attention": attention,
        "_attend": attention,
        "_attend_backward": (value[:, :5].detach(), *attention, [True, False, True]),
    }


@pytest.mark.parametrize("name", operator_samples("cpu"))
def test_opcheck(device, name):
    results = torch.library.opcheck(getattr(ops, name), operator_samples(device)[name])
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("grid_type", [torch.float32, "low"])
@pytest.mark.parametrize("image_type", [torch.float32, "low"])
@pytest.mark.parametrize("low", [torch.bfloat16, torch.float16])
def test_autocast_gives_stocks_dtype(device, low, image_type, grid_type):
    image = torch.randn(1, 2, 4, 5, device=device).to(low if image_type == "low" else image_type)
    grid = torch.randn(1, 3, 3, 2, device=device).to(low if grid_type == "low" else grid_type)
    with torch.autocast(device, low):
        assert (
            gridwarp.grid_sample(image, grid).dtype
            == F.grid_sample(image, grid, align_corners=False).dtype
        )
        assert gridwarp.resize(image, [2, 2]).dtype == F.interpolate(image, [2, 2]).dtype
        for data, mode in ((image, "bilinear"), (image, "area"), (image[None], "area")):
            actual, expected = (
                f(data, 2, mode=mode) for f in (gridwarp.interpolate, F.interpolate)
            )
            assert actual.dtype == expected.dtype


@each_call
def test_autocast_lowers_nothing(device, call):
    tensors = call.tensors(device)
    expected = with_gradients(call.function, tensors)
    under_autocast = torch.autocast(device, torch.bfloat16)
    assert_close(with_gradients(under_autocast(call.function), tensors), expected)
    # Autocast would lower the gradients of its matrix product, as of torch's own.
    if call.function.__name__ != "deform_conv2d":
        assert_close(under_autocast(with_gradients)(call.function, tensors), expected)


def test_affine_grid_is_float32_under_autocast(device):
    theta = torch.eye(2, 3, dtype=torch.bfloat16, device=device)[None]
    with torch.autocast(device, torch.bfloat16):
        grid = gridwarp.affine_grid(theta, [1, 1, 2, 1920], True)
    assert_close(grid[0, 0, :, 0], torch.linspace(-1, 1, 1920, device=device))


class OnMps(torch.Tensor):
    """Claims to be on a device that this machine lacks, and notes what it is asked to run."""

    asked = None

    @staticmethod
    def __new__(cls, *shape):
        return torch.Tensor._make_wrapper_subclass(cls, shape, device="mps:0")

    @classmethod
    def __torch_dispatch__(cls, op, types, arguments, keywords=None):
        cls.asked = (op.name(), *(a for a in arguments if not isinstance(a, cls)))
        return cls(1)


def test_other_devices_go_to_stock_or_are_refused():
    image, grid, theta = OnMps(2, 3, 4, 5), OnMps(2, 6, 7, 2), OnMps(2, 2, 3)
    for number, mode in enumerate(["bilinear", "nearest", "bicubic"]):
        gridwarp.grid_sample(image, grid, mode, "reflection", True)
        assert OnMps.asked == ("aten::grid_sampler_2d", number, 2, True)
    gridwarp.affine_grid(theta, [2, 3, 6, 7])
    assert OnMps.asked == ("aten::affine_grid_generator", [2, 3, 6, 7], False)
    with pytest.raises(RuntimeError, match=r"no kernels for device mps.*only the options"):
        gridwarp.grid_sample(image, grid, pixel_coords=True)
    with pytest.raises(RuntimeError, match="warp_affine has no kernels for device mps"):
        gridwarp.warp_affine(image, theta)
