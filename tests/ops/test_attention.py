"""deformable_attention, and the stand-in for Deformable DETR's extension."""

import math
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import gridwarp
from gridwarp import deformable_attention
from gridwarp.compat import deformable_detr
from tests.support.attention_cases import attention_case, random_attention
from tests.support.cases import FLOATS, LAYOUTS, in_layout
from tests.support.project import examples, needs_torchscript

SHAPES = [[5, 7], [3, 4], [1, 2]]


def with_level_axis(case):
    """The arguments for levels that have equally many points."""
    locations, weights = (t.unflatten(3, (len(case.shapes), -1)) for t in case.tensors[1:])
    return case.value, case.shapes, locations, weights


@examples(1 / 3)
@given(seed=st.integers(0, 2**32))
def test_values_and_gradients_match_the_reference(kernels, seed):
    torch.set_num_threads(1 + seed % 5)
    case = random_attention(seed)
    case.check(case.run(deformable_attention, kernels))


def test_one_pixel_by_hand(kernels):
    value = torch.tensor([1.0, 2, 3, 4, 10], device=kernels).view(1, 5, 1, 1)
    centre_and_corner = torch.tensor([[0.75, 0.25], [1.0, 1.0]], device=kernels)
    weights = torch.tensor([2.0, -1], device=kernels).view(1, 1, 1, 2, 1)
    result = deformable_attention(
        value, [(2, 2), (1, 1)], centre_and_corner.view(1, 1, 1, 2, 1, 2), weights
    )
    assert result.tolist() == [[[2 * 2 - 10 / 4]]]


@pytest.mark.parametrize("shapes", [SHAPES, [[3, 4, 5], [2, 1, 3]]], ids=["2-D", "3-D"])
def test_it_is_stocks_sampler_on_each_level(device, shapes):
    case = attention_case(shapes, [3] * len(shapes), dtype=torch.float64)
    value, _, locations, weights = with_level_axis(case)
    expected = 0
    for level, pixels in enumerate(value.split(list(map(math.prod, shapes)), 1)):
        image = pixels.permute(0, 2, 3, 1).reshape(4, 8, *shapes[level])
        grid = (2 * locations[:, :, :, level] - 1).transpose(1, 2).flatten(0, 1)
        samples = F.grid_sample(
            image, grid if image.dim() == 4 else grid[:, None], align_corners=False
        )
        expected += torch.einsum(
            "nmdqp,nqmp->nqmd", samples.view(2, 2, 8, 5, 3), weights[:, :, :, level]
        )
    actual = deformable_attention(
        value.to(device), shapes, locations.to(device), weights.to(device)
    )
    assert_close(actual.cpu(), expected.flatten(2))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float64_locations_keep_their_precision(device, dtype):
    case = attention_case([[1, 100_000]], [4], channels=3, dtype=dtype)
    case.locations = torch.rand(case.locations.shape, dtype=torch.float64)
    case.check(case.run(deformable_attention, device))


@pytest.mark.slow
def test_an_axis_that_float32_cannot_count(device):
    case = attention_case([[1, 2**24 + 3], [2, 2]], [9, 1], 1, 5, 1, 1)
    case.check(case.run(deformable_attention, device))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("queries", [3, 200])
def test_layouts_and_threads_change_no_bit(device, deterministic, queries, dtype):
    case = attention_case([[9, 11], [4, 5], [2, 3]], [4, 2, 5], 1, queries, 3, 43, dtype)
    torch.set_num_threads(1)
    expected = case.run(deformable_attention, device)
    for threads, layout in enumerate(LAYOUTS[:-1], 2):
        torch.set_num_threads(threads**2)
        names = ("value", "locations", "weights", "grad")
        other = replace(case, **{name: in_layout(getattr(case, name), layout) for name in names})
        assert_close(other.run(deformable_attention, device), expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_gradients_are_summed_in_float32(kernels, dtype):
    value = torch.ones(1, 1, 1, 8, dtype=dtype, device=kernels, requires_grad=True)
    locations = torch.full((1, 4096, 1, 1, 1, 2), 0.5, device=kernels)
    deformable_attention(
        value, [(1, 1)], locations, value.new_ones(1, 4096, 1, 1, 1)
    ).sum().backward()
    assert value.grad.unique().tolist() == [4096]


@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_nothing_leaks_through_a_point_outside(kernels, poison):
    case = attention_case(SHAPES, [2, 2, 2], queries=4)
    case.locations[..., 0] = torch.tensor([math.nan, math.inf, -math.inf, 3e38, -0.8, 1.3])
    case.value.fill_(poison)
    case.grad.fill_(poison)
    for result in case.run(deformable_attention, kernels):
        assert not result.any()


def test_a_non_finite_pixel_reaches_only_the_points_that_read_it(kernels):
    case = attention_case(SHAPES, [1, 1, 1], queries=60)
    case.value[:, [0, 20, 34, 35], :, 1] = math.nan
    case.wanted = (True, False, True)
    expected = case.expected()
    assert 0 < expected[0][..., 1].isnan().float().mean() < 0.8
    case.check(case.run(deformable_attention, kernels))


@pytest.mark.parametrize("empty", ["batch", "queries", "heads", "channels", "points"])
def test_empty_tensors(device, empty):
    sizes = {"points": [0, 0, 0]} if empty == "points" else {"points": [1, 2, 1], empty: 0}
    case = attention_case(SHAPES, **sizes)
    results = case.run(deformable_attention, device)
    assert [result.shape for result in results] == [t.shape for t in (case.grad, *case.tensors)]
    assert not any(result.any() for result in results)


@pytest.mark.parametrize("shapes", [[[2, 3], [1, 2]], [[2, 1, 2], [1, 2, 1]]], ids=["2-D", "3-D"])
def test_derivatives(device, deterministic, shapes):
    case = attention_case(shapes, [2, 1], 1, 2, 2, 2, torch.float64)
    tensors = [tensor.to(device).requires_grad_() for tensor in case.tensors]

    def call(value, locations, weights):
        return deformable_attention(value, shapes, locations, weights, case.points)

    def gradients(*tensors):
        return torch.autograd.grad(call(*tensors).square().sum(), tensors, create_graph=True)

    assert gradcheck(call, tensors, check_forward_ad=True)
    assert gradgradcheck(call, tensors, check_fwd_over_rev=True)
    assert gradgradcheck(gradients, tensors, fast_mode=True)


@examples(1 / 10)
@given(seed=st.integers(0, 2**32))
def test_differentiable_gradients_match_the_reference(device, seed):
    case = random_attention(seed, 50_000)
    leaves = [
        t.to(device).requires_grad_(w) for t, w in zip(case.tensors, case.wanted, strict=True)
    ]
    output = deformable_attention(leaves[0], case.shapes, *leaves[1:], case.points)
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    grad = case.grad.to(device).requires_grad_()
    gradients = torch.autograd.grad(output, wanted, grad, create_graph=True)
    assert all(gradient.requires_grad for gradient in gradients)
    case.check([result.detach() for result in (output, *gradients)])


@pytest.mark.parametrize(
    "form",
    [
        torch.tensor,
        np.array,
        lambda s: torch.tensor(s).int(),
        lambda s: list(torch.tensor(s)),
        lambda s: tuple(map(torch.Size, s)),
    ],
)
def test_forms_of_the_shapes(form):
    value, shapes, *rest = with_level_axis(attention_case(SHAPES, [2] * 3))
    assert torch.equal(
        deformable_attention(value, form(shapes), *rest), deformable_attention(value, shapes, *rest)
    )


class Attend(torch.nn.Module):
    def forward(self, value, shapes, locations, weights):
        return deformable_attention(value, shapes, locations, weights)


@pytest.mark.parametrize(
    "tool",
    [
        "compile",
        "export",
        *(pytest.param(name, marks=needs_torchscript) for name in ("script", "trace")),
    ],
)
def test_a_program_reads_a_tensor_of_shapes_when_it_runs(tool):
    value, shapes, *rest = with_level_axis(attention_case(SHAPES, [2] * 3))
    example = value.requires_grad_(), torch.tensor(shapes), *rest
    program = {
        "compile": lambda: torch.compile(Attend(), backend="aot_eager", fullgraph=True),
        "export": lambda: torch.export.export(Attend(), example).module(),
        "script": lambda: torch.jit.script(Attend()),
        "trace": lambda: torch.jit.trace(Attend(), example),
    }[tool]()
    for given_shapes in (shapes, [[4, 3], [7, 5], [2, 1]]):
        results = (f(value, torch.tensor(given_shapes), *rest) for f in (program, Attend()))
        assert_close(*[(result, torch.autograd.grad(result.sum(), value)) for result in results])
    with pytest.raises(RuntimeError, match="adds up to 50 pixels"):
        program(value, torch.tensor([[5, 7], [3, 4], [1, 3]]), *rest)


def test_autocast_gives_the_dtype_of_stocks_sampler(device):
    value, shapes, *rest = with_level_axis(attention_case(SHAPES, [2] * 3, dtype=torch.bfloat16))
    with torch.autocast(device, torch.bfloat16):
        result = deformable_attention(value.to(device), shapes, *(t.to(device) for t in rest))
    assert_close(result.cpu(), deformable_attention(value.float(), shapes, *rest))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("threads", [1, 2, 16])
def test_scratch_is_at_most_one_copy_of_the_values(threads, dtype):
    from tests.support.memory import scratch_bytes

    torch.set_num_threads(threads)
    case = attention_case([[20, 30], [10, 15]], [4, 4], 1, 750, 4, 32, dtype)
    assert 0 < scratch_bytes(lambda: case.run(deformable_attention)) <= case.value.nbytes


VALUE, LOCATIONS, WEIGHTS = (
    torch.zeros(2, 49, 2, 8),
    torch.zeros(2, 5, 2, 3, 4, 2),
    torch.zeros(2, 5, 2, 3, 4),
)
FLAT = {"sampling_locations": LOCATIONS.flatten(3, 4), "attention_weights": WEIGHTS.flatten(3)}


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (
            RuntimeError,
            "adds up to 50 pixels, but value .* has 49",
            {"spatial_shapes": [[5, 7], [3, 4], [1, 3]]},
        ),
        (RuntimeError, "adds up to 48 pixels", {"spatial_shapes": [[5, 7], [3, 4], [1, 1]]}),
        (RuntimeError, "at least 1", {"spatial_shapes": [[-5, -7], [3, 4], [1, 2]]}),
        (RuntimeError, "at least 1", {"spatial_shapes": [[7, 7], [0, 4], [1, 0]]}),
        (RuntimeError, r"at most 2\^31 - 1", {"spatial_shapes": [[2**32, 2**32], [6, 8], [1, 1]]}),
        (
            RuntimeError,
            r"up to 2\^31 - 1 pixels",
            {"spatial_shapes": [[2**16, 2**16], [6, 8], [1, 1]]},
        ),
        (RuntimeError, "2 lengths for each of the 3 levels", {"spatial_shapes": [[7, 7]]}),
        (
            RuntimeError,
            "2 lengths for each of the 3 levels",
            {"spatial_shapes": [[1, *s] for s in SHAPES]},
        ),
        (RuntimeError, "one rank", {"spatial_shapes": [[5, 7, 3], [4], [1, 2]]}),
        (TypeError, "spatial_shapes must be a list or a tensor", {"spatial_shapes": None}),
        (
            TypeError,
            "each of spatial_shapes must be a sequence of ints",
            {"spatial_shapes": [7, 7]},
        ),
        (
            TypeError,
            "each of spatial_shapes must be a sequence of ints",
            {"spatial_shapes": torch.tensor(SHAPES).float()},
        ),
        (TypeError, "value must be a Tensor", {"value": VALUE.numpy()}),
        (TypeError, "value must be float16", {"value": VALUE.long()}),
        (TypeError, "sampling_locations must be float16", {"sampling_locations": LOCATIONS.int()}),
        (
            TypeError,
            "attention_weights must be a dense",
            {"attention_weights": WEIGHTS.to_sparse()},
        ),
        (RuntimeError, "same device", {"attention_weights": WEIGHTS.to("meta")}),
        (RuntimeError, r"value must have shape \(N, pixels", {"value": VALUE.flatten(2)}),
        (RuntimeError, "same batch and heads", {"value": VALUE[:1]}),
        (RuntimeError, "same batch and heads", {"value": VALUE[:, :, :1]}),
        (
            RuntimeError,
            "sampling_locations must have shape",
            {"sampling_locations": LOCATIONS[..., :1]},
        ),
        (RuntimeError, "sampling_locations must have shape", FLAT),
        (RuntimeError, "sampling_locations must have shape", {"points_per_level": [4, 4, 4]}),
        (
            RuntimeError,
            "attention_weights must have shape",
            {"attention_weights": WEIGHTS.transpose(3, 4)},
        ),
        (
            RuntimeError,
            "adds up to 11, but sampling_locations has 12",
            {**FLAT, "points_per_level": [4, 4, 3]},
        ),
        (RuntimeError, "from 0 to", {**FLAT, "points_per_level": [13, -1, 0]}),
        (RuntimeError, "from 0 to", {**FLAT, "points_per_level": [2**63 - 1, 2**63 - 1, 14]}),
        (RuntimeError, "each of the 2 levels", {**FLAT, "points_per_level": [6, 6]}),
        (
            RuntimeError,
            "at least one level",
            {**FLAT, "points_per_level": [], "spatial_shapes": []},
        ),
        (TypeError, "points_per_level must be a sequence of ints", {**FLAT, "points_per_level": 4}),
    ],
)
def test_bad_calls(error, message, changes):
    arguments = {
        "value": VALUE,
        "spatial_shapes": SHAPES,
        "sampling_locations": LOCATIONS,
        "attention_weights": WEIGHTS,
    }
    with pytest.raises(error, match=f"gridwarp: .*{message}"):
        deformable_attention(**arguments | changes)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_stand_in_for_the_extension(device, monkeypatch, dtype):
    monkeypatch.setitem(
        sys.modules, "MultiScaleDeformableAttention", gridwarp.compat.deformable_detr
    )
    import MultiScaleDeformableAttention as extension

    case = attention_case(SHAPES, [2] * 3, dtype=dtype)
    value, shapes, locations, weights = (
        torch.as_tensor(t).to(device) for t in with_level_axis(case)
    )
    arguments = value, shapes, torch.tensor([0, 35, 47], device=device), locations, weights
    with torch.autocast(device, torch.bfloat16):
        output = extension.ms_deform_attn_forward(*arguments, 64)
    gradients = extension.ms_deform_attn_backward(*arguments, case.grad.to(device), 64)
    assert [g.shape for g in gradients] == [value.shape, locations.shape, weights.shape]
    case.check([output, gradients[0], *(g.flatten(3, 4) for g in gradients[1:])])


@pytest.mark.parametrize(
    ("message", "starts", "grad"),
    [
        (r"start at \[0, 35, 47\], but starts is \[0, 35, 46\]", [0, 35, 46], (2, 5, 16)),
        ("grad_output must have 3 axes", [0, 35, 47], (2, 5, 2, 8)),
        ("grad must have shape", [0, 35, 47], (2, 4, 16)),
    ],
)
def test_the_stand_in_checks_its_arguments(message, starts, grad):
    with pytest.raises(RuntimeError, match=message):
        deformable_detr.ms_deform_attn_backward(
            VALUE,
            torch.tensor(SHAPES),
            torch.tensor(starts),
            LOCATIONS,
            WEIGHTS,
            torch.zeros(grad),
            64,
        )
