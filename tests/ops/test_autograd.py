"""Derivatives of every order, in both modes, and under torch.func."""

from functools import partial

import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

import gridwarp
from tests.support import reference
from tests.support.calls import each_call
from tests.support.cases import MODES, PADDINGS, random_case, to_device
from tests.support.project import examples

# vmap warns when it has to loop.
pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


def check_two_orders(function, *tensors):
    tensors = [tensor.requires_grad_() for tensor in tensors]
    common = {
        "check_batched_grad": True,
        "fast_mode": True,
        "nondet_tol": 1e-12 * tensors[0].is_cuda,
    }
    assert gradcheck(
        function, tensors, check_forward_ad=True, check_batched_forward_grad=True, **common
    )
    assert gradgradcheck(function, tensors, check_fwd_over_rev=True, **common)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_gradcheck_of_grid_sample(device, rank, mode, padding):
    random = partial(torch.randn, dtype=torch.float64, device=device)
    options = {"align_corners": rank == 2, "fill": [1.0, -2.0] if padding == "constant" else 0.0}
    check_two_orders(
        partial(gridwarp.grid_sample, mode=mode, padding_mode=padding, **options),
        random(2, 2, *[3, 4, 5][:rank]), random(2, 9, rank),
    )  # fmt: skip


@each_call
def test_gradcheck_of_each_function(device, call):
    check_two_orders(call.function, *call.tensors(device, torch.float64))


@pytest.mark.parametrize("batches", [(1, 3), (3, 1)])
@pytest.mark.parametrize("mode", MODES)
def test_gradcheck_of_a_broadcast_splat(device, mode, batches):
    random = partial(torch.randn, dtype=torch.float64, device=device)
    splat = partial(gridwarp.splat, size=[4, 5], mode=mode, prefilter=batches[0] == 1)
    check_two_orders(splat, random(batches[0], 2, 7), random(batches[1], 7, 2))


def test_gradcheck_of_complex_data():
    image = torch.randn(1, 2, 4, 5, dtype=torch.complex128, requires_grad=True)
    grid = torch.randn(1, 6, 2, dtype=torch.float64, requires_grad=True)
    assert gradcheck(gridwarp.grid_sample, (image, grid), check_forward_ad=True)


@examples(1 / 4)
@given(st.integers(0, 2**31))
def test_four_orders_match_the_reference(device, seed):
    """Each order is the gradient of a nonlinear function of the one before."""
    case = random_case(seed, budget=1500, modes=MODES)
    note(repr(case))
    data = torch.randn(case.input.shape, dtype=torch.float64)
    coords = case.coords.double().nan_to_num().clamp(-99, 99)
    results = []
    for module, place in ((gridwarp, device), (reference, "cpu")):
        leaves = [to_device(t, place).requires_grad_() for t in (data, coords)]
        outputs, orders = [getattr(module, case.function)(*leaves, **case.options)], []
        for _ in range(2 if case.options["mode"] in reference.KERNELS else 4):
            scaled = [o / o.detach().abs().max().clamp(min=1) for o in outputs]
            loss = sum((o + 0.5).square().sum() for o in scaled)
            outputs = torch.autograd.grad(loss, leaves, create_graph=True)
            orders.append(torch.cat([o.detach().flatten().cpu() for o in outputs]))
        results.append(orders)
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, rtol=0, atol=1e-8 * expected.abs().max().clamp(min=1).item())


def test_derivatives_at_the_centre_of_four_pixels(device):
    image = torch.tensor([[[[1.0, 2], [3, 5]]]], device=device)

    def value(point):
        return gridwarp.grid_sample(image, point.view(1, 1, 1, 2), align_corners=True).sum()

    centre = torch.zeros(2, device=device)
    assert jvp(value, (centre,), (centre.new_tensor([1, 0]),))[1] == 0.75
    assert hessian(value)(centre).tolist() == [[0, 0.25], [0.25, 0]]


@each_call
def test_jacobians_agree(device, call):
    tensors = call.tensors(device, torch.float64, n=3)
    arguments = tuple(range(len(tensors)))
    expected = torch.autograd.functional.jacobian(call.function, tensors)
    assert_close(jacrev(call.function, arguments)(*tensors), expected)
    assert_close(jacfwd(call.function, arguments)(*tensors), expected)


@each_call
@pytest.mark.parametrize("dims", [(0, 0), (2, None), (None, 1)])
@pytest.mark.parametrize("single", [None, 0, 1])
def test_vmap_of_values_and_gradients(device, call, dims, single):
    """`single` is the tensor whose batch is one."""
    samples = [[t.detach() for t in call.tensors(device, torch.float64)] for _ in range(3)]
    dims = (3 * dims)[: len(samples[0])] if len(samples[0]) > 1 else (dims[0] or 0,)
    # These have tensors that do not broadcast, or that have no batch.
    batched = {"deformable_attention": (0, 1, 2), "deform_conv2d": (0, 1, 4)}
    singles = () if single is None else batched.get(call.function.__name__, [single])
    dims = tuple(dim and min(dim, t.dim()) for dim, t in zip(dims, samples[0], strict=True))
    for sample in samples:
        sample[:] = [
            first if dim is None else t
            for t, first, dim in zip(sample, samples[0], dims, strict=True)
        ]
        sample[:] = [t[:1] if i in singles else t for i, t in enumerate(sample)]
    stacked = [
        column[0] if dim is None else torch.stack(column, dim)
        for column, dim in zip(zip(*samples, strict=True), dims, strict=True)
    ]

    def fused_gradients(*tensors):
        output, pullback = torch.func.vjp(call.function, *tensors)
        with torch.no_grad():
            return output, *pullback(output)

    gradients = grad(lambda *t: call.function(*t).square().sum(), tuple(range(len(dims))))
    for function in (gradients, fused_gradients):
        looped = zip(*(function(*sample) for sample in samples), strict=True)
        assert_close(vmap(function, dims)(*stacked), tuple(map(torch.stack, looped)))


def test_changing_a_saved_input_is_noticed():
    image, grid = torch.randn(1, 1, 3, 3), torch.randn(1, 4, 2, requires_grad=True)
    output = gridwarp.grid_sample(image, grid)
    image.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def test_an_integer_result_has_no_gradient():
    image, grid = (
        torch.ones(1, 1, 3, 3, dtype=torch.uint8),
        torch.randn(1, 4, 2, requires_grad=True),
    )
    assert not gridwarp.grid_sample(image, grid).requires_grad
