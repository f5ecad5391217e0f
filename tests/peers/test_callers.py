"""Third-party code gives the same outputs and gradients patched and unpatched."""

import pytest
import torch

import gridwarp
from tests.peers.callers import CALLERS


@pytest.mark.parametrize("caller", CALLERS, ids=lambda caller: caller.__name__)
def test_patched(caller):
    function, tensors = caller()
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    grad = torch.randn_like(function(*tensors))

    def call():
        result = function(*leaves)
        return result, *torch.autograd.grad(result, leaves, grad)

    expected = call()
    # That target would replace the attention whole, and leave no call of grid_sample.
    with gridwarp.patch(transformers=False), torch.profiler.profile() as profile:
        actual = call()
    names = {event.name for event in profile.events()}
    assert {"gridwarp::_sample", "gridwarp::_sample_backward"} <= names
    for ours, stock in zip(actual, expected, strict=True):
        assert (ours - stock).norm() <= 1e-3 * stock.norm()
