"""What only a GPU or its mock can show: streams, graphs, devices, and the patch on CUDA."""

from dataclasses import replace

import pytest
import torch
from hypothesis import settings
from torch.testing import assert_close

import gridwarp
from gridwarp.compat import deformable_detr, scipy
from tests.support import patch_cases
from tests.support.calls import CALLS, Call, each_call, with_gradients
from tests.support.patch_cases import our_operators
from tests.support.project import needs_cuda

pytestmark = needs_cuda


def as_bytes(image):
    return (image.detach() * 99).abs().byte()


def lanczos_sample(image, grid):
    return gridwarp.grid_sample(image, grid, "lanczos")


def wide_resizes(image):
    modes = ("nearest", "area", "box", "lanczos")
    return torch.cat([gridwarp.resize(image, [3, 7], mode) for mode in modes])


def byte_resize(image):
    return gridwarp.interpolate(as_bytes(image), [3, 7], mode="bicubic", antialias=True)


def label_resize(image):
    return gridwarp.resize(as_bytes(image) // 50, [3, 7], "label")


def resize_argmax(image):
    return gridwarp.resize_argmax(image, [3, 7])


def extension(value, locations, weights):
    """Its levels are made on the device, as a graph could not capture a copy from the host."""
    steps = torch.arange(2, device=value.device)
    levels = (steps + 2)[:, None].repeat(1, 2), 4 * steps
    tensors = value.detach(), *levels, locations.detach(), weights.detach()
    result = deformable_detr.ms_deform_attn_forward(*tensors, 64)
    gradients = deformable_detr.ms_deform_attn_backward(*tensors, result, 64)
    return torch.cat([tensor.flatten() for tensor in (result, *gradients)])


def scipys(image):
    plane = image[0, 0]
    turned = scipy.rotate(scipy.zoom(plane, 1.5), 20, reshape=False)
    return scipy.gaussian_filter(turned, 1.2)


def one_image(n):
    return [(2, 3, n, n + 1)]


CAPTURED = [
    *CALLS,
    Call(lanczos_sample, lambda n: [*one_image(n), (2, 4, 2)]),
    *(Call(f, one_image) for f in (wide_resizes, byte_resize, label_resize, resize_argmax)),
    Call(extension, lambda n: [(2, 13, 2, 4), (2, n, 2, 2, 3, 2), (2, n, 2, 2, 3)]),
]


def results_of(call, tensors):
    result = call.function(*tensors)
    return with_gradients(call.function, tensors) if result.requires_grad else (result,)


def assert_as_on_the_cpu(results, call, tensors):
    expected = results_of(call, [tensor.detach().cpu().requires_grad_() for tensor in tensors])
    assert_close(results, expected, check_device=False, rtol=1e-4, atol=1e-4)


def test_every_operator_gives_the_cpus_results():
    def run_all():
        for call in [*CAPTURED, Call(scipys, one_image)]:
            tensors = call.tensors("cuda")
            results = results_of(call, tensors)
            pairs.append((results, call, tensors))

    pairs = []
    reached = our_operators(run_all)
    for pair in pairs:
        assert_as_on_the_cpu(*pair)
    names = torch._C._dispatch_get_all_op_names()
    ours = {name.removeprefix("gridwarp::") for name in names if name.startswith("gridwarp::")}
    assert ours - reached == {"_sample_like", "_torchvision_warp"}  # these are for the CPU alone


@pytest.mark.parametrize("call", CAPTURED, ids=lambda call: call.function.__name__)
@pytest.mark.parametrize("repeatable", [False, True])
def test_capture_in_a_graph(call, repeatable, deterministic):
    """Capture fails on a synchronisation, and misses a launch on another stream."""
    # cuBLAS would refuse without an environment variable.
    torch.use_deterministic_algorithms(repeatable, warn_only=True)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        tensors = call.tensors("cuda")
        results_of(call, tensors)
    with torch.cuda.graph(graph, stream=stream):
        captured = results_of(call, tensors)
    for tensor in tensors:
        tensor.detach().mul_(-0.5)
    graph.replay()
    assert_as_on_the_cpu(captured, call, tensors)


def test_mixed_devices():
    with pytest.raises(RuntimeError, match="same device, but got cuda:0 and cpu"):
        gridwarp.grid_sample(torch.zeros(1, 1, 2, 2, device="cuda"), torch.zeros(1, 1, 2))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@each_call
def test_a_device_that_is_not_the_current_one(call):
    tensors = call.tensors("cuda:1")
    assert_as_on_the_cpu(results_of(call, tensors), call, tensors)


@pytest.mark.parametrize(
    ("draw", "operator"),
    [(patch_cases.interpolate_call, "_resize"), (patch_cases.grid_sample_call, "_sample")],
)
def test_the_patch_takes_cuda_tensors_only_if_asked(draw, operator):
    def on_gpu(call):
        return replace(call, tensors=[tensor.cuda() for tensor in call.tensors])

    # A real GPU's stock kernels have rules of their own for coordinates that are not finite.
    calls = map(draw, range(80 + settings().max_examples))
    calls = [on_gpu(call) for call in calls if (call.tensors[-1].float().abs() < 1e9).all()]
    valid = [call for call in calls if call.check()]

    def run_all():
        for call in valid:
            call()

    for cuda in (False, True):
        with gridwarp.patch(cuda=cuda):
            assert (operator in our_operators(run_all)) == cuda
