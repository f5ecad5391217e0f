"""What only a GPU can show: streams, graphs and devices."""

import pytest
import torch
from torch.testing import assert_close

import gridwarp
from tests.support.calls import each_call, with_gradients
from tests.support.project import needs_cuda

pytestmark = needs_cuda


@each_call
@pytest.mark.parametrize("repeatable", [False, True])
def test_capture_in_a_graph(call, repeatable, deterministic):
    """Capture fails on a synchronisation, and misses a launch on another stream."""
    torch.use_deterministic_algorithms(repeatable)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        tensors = call.tensors("cuda")
        with_gradients(call.function, tensors)
    with torch.cuda.graph(graph, stream=stream):
        captured = with_gradients(call.function, tensors)
    for tensor in tensors:
        tensor.detach().mul_(0.5)
    graph.replay()
    on_cpu = [tensor.detach().cpu().requires_grad_() for tensor in tensors]
    assert_close(
        captured, with_gradients(call.function, on_cpu), check_device=False, rtol=1e-4, atol=1e-4
    )


def test_mixed_devices():
    with pytest.raises(RuntimeError, match="same device, but got cuda:0 and cpu"):
        gridwarp.grid_sample(torch.zeros(1, 1, 2, 2, device="cuda"), torch.zeros(1, 1, 2))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@each_call
def test_a_device_that_is_not_the_current_one(call):
    tensors = call.tensors("cuda:1")
    assert_close(call.function(*tensors).cpu(), call.function(*(t.cpu() for t in tensors)))
