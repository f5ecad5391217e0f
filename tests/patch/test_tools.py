"""Under the patch, what torch records is stock's, and runs on our kernels."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import gridwarp
from tests.support.calls import Wrapper
from tests.support.patch_cases import Call, both_outcomes, our_operators
from tests.support.project import needs_torchscript

pytestmark = pytest.mark.slow

FORWARD = {"affine_grid_generator", "_sample", "_resize"}


def model(image, theta):
    grid = F.affine_grid(theta, [2, 3, 4, 5], align_corners=False)
    warped = F.grid_sample(image, grid, mode="bicubic", align_corners=False)
    return F.interpolate(warped, scale_factor=2.0, mode="bilinear")


@pytest.fixture
def tensors():
    torch.compiler.reset()
    return torch.randn(2, 3, 6, 7), torch.randn(2, 2, 3)


def exported(tensors, **options):
    return torch.export.export(Wrapper(model), tensors, **options).module()


RECORDERS = {
    "export": exported,
    "strict": partial(exported, strict=True),
    "trace": lambda tensors: torch.jit.trace(model, tensors),
    "script": lambda tensors: torch.jit.script(model),
}


@pytest.mark.parametrize(
    "tool",
    ["export", "strict", *(pytest.param(t, marks=needs_torchscript) for t in ("trace", "script"))],
)
def test_a_recorded_program_is_stocks_and_gains_the_speed(tool, tensors):
    plain = RECORDERS[tool](tensors)
    with gridwarp.patch():
        program = RECORDERS[tool](tensors)
        assert our_operators(lambda: plain(*tensors)) == FORWARD
        assert_close(program(*tensors), model(*tensors))
    assert program.code == plain.code
    assert not our_operators(lambda: program(*tensors))


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_a_recorded_backward_pass_is_stocks(mode, tensors):
    gradient = torch.func.grad(lambda *given: model(*given).sum(), (0, 1))
    plain, patched = both_outcomes(lambda: make_fx(gradient, tracing_mode=mode)(*tensors).code)
    assert patched == plain


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms(tensors):
    batches = [torch.stack([tensor, -tensor]) for tensor in tensors]
    gradients = torch.vmap(torch.func.grad(lambda *given: model(*given).square().sum(), (0, 1)))
    expected = gradients(*batches)
    with gridwarp.patch():
        assert_close(gradients(*batches), expected, rtol=1e-4, atol=1e-3, check_stride=True)
        assert our_operators(lambda: gradients(*batches)) > FORWARD


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_compiled_code_keeps_our_kernels_whatever_the_caches_hold(backend, channels_last, tensors):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    tensors = [tensors[0].contiguous(memory_format=layout), tensors[1]]
    expected = Call(model, tensors, {})()

    def operators():
        torch.compiler.reset()
        call = Call(torch.compile(model, backend=backend, fullgraph=True), tensors, {})
        assert_close(call(), expected, rtol=1e-4, atol=1e-4)
        return our_operators(call)

    assert not operators()
    with gridwarp.patch():
        # aot_eager takes linear resizing apart as it traces, with the patch or without.
        kept = {"_sample", "_sample_backward", *["_resize"] * (backend != "aot_eager")}
        assert operators() >= kept
    assert not operators()


@pytest.mark.parametrize("mode", ["linear", "bicubic", "trilinear", "antialiased"])
@pytest.mark.parametrize("grad_mode", [torch.enable_grad, torch.inference_mode])
def test_inductor_keeps_each_blending_resize(mode, grad_mode, tensors):
    def resized(image):
        options = (
            {"mode": "bilinear", "antialias": True} if mode == "antialiased" else {"mode": mode}
        )
        return F.interpolate(image * 2, 9, **options)

    image = torch.rand(2, 3, *[5] * {"linear": 1, "trilinear": 3}.get(mode, 2))
    with gridwarp.patch(), grad_mode():
        call = Call(torch.compile(resized, fullgraph=True), [image], {})
        assert_close(call(), Call(resized, [image], {})())
        assert our_operators(call) == {"_resize"}


@pytest.mark.parametrize("learnt", [0, 1])
def test_inductor_with_one_gradient(learnt, tensors):
    def gradient(function):
        leaves = [image.detach(), grid.detach()]
        leaves[learnt].requires_grad_()
        return torch.autograd.grad(function(*leaves).square().sum(), leaves[learnt])

    image, grid = tensors[0], torch.randn(2, 4, 5, 2)
    sample = partial(F.grid_sample, align_corners=False)
    expected = gradient(sample)
    with gridwarp.patch():
        assert_close(gradient(torch.compile(lambda *given: sample(*given))), expected)


def test_a_factor_from_a_dynamic_shape_compiles_once(tensors):
    def resized(image):
        factor = image.shape[-1] / 8
        return F.interpolate(
            image, scale_factor=factor, mode="bilinear", recompute_scale_factor=True
        )

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(resized, backend=counter, dynamic=True, fullgraph=True)
    with gridwarp.patch():
        for width in (10, 12, 14):
            image = torch.rand(1, 3, width + 5, width)
            assert_close(compiled(image), resized(image))
    assert counter.frame_count == 1


def test_a_cache_that_a_patched_thread_filled_serves_a_program_without_gridwarp(tmp_path):
    program = """
import sys, torch, torch.nn.functional as F
from concurrent.futures import ThreadPoolExecutor
def model(image, grid):
    return F.interpolate(F.grid_sample(image, grid, align_corners=False), 9, mode="bilinear") + 1
if sys.argv[1:]:
    import gridwarp
    gridwarp.patch()
tensors = torch.rand(1, 3, 8, 8), torch.rand(1, 5, 5, 2)
result = ThreadPoolExecutor().submit(torch.compile(model), *tensors).result()
torch.testing.assert_close(result, model(*tensors))
"""
    settings = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program, "patched"], env=settings, check=True)
    code = "".join(path.read_text() for path in tmp_path.rglob("*.py"))
    assert "aten.grid_sampler_2d.default(" in code
    assert "gridwarp." not in code
    subprocess.run([sys.executable, "-c", program], env=settings, check=True)
