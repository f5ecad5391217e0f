"""gridwarp.decompositions() leaves standard operators, which give our results."""

import pytest
import torch
from hypothesis import settings
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

import gridwarp
from tests.support.calls import (
    CALLS,
    Wrapper,
    affine_grid,
    deformable_attention,
    interpolate,
    resize,
    warp_affine,
)
from tests.support.export_cases import export_case, far_cases, nan_cases, photo_cases

TABLE = gridwarp.decompositions()


class Rewriting(TorchFunctionMode):
    """Runs the table's rules at once, which is far quicker than an export."""

    count = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        rule = TABLE.get(getattr(function, "default", None))
        self.count += rule is not None
        return (rule or function)(*arguments, **(keywords or {}))


def test_the_rules_on_random_calls():
    for seed in range(settings.default.max_examples):
        case = export_case(seed)
        with Rewriting() as mode:
            actual = case.function(*case.tensors)
        assert mode.count == 1
        case.check(actual)
        expected = case.function(*case.tensors)
        assert actual.squeeze().stride() == expected.squeeze().stride(), case


@pytest.mark.parametrize("cases", [far_cases, nan_cases, photo_cases])
def test_the_rules_on_hard_calls(cases):
    for case in cases():
        with Rewriting():
            actual = case.function(*case.tensors)
        case.check(actual)


def decomposed(function, tensors, table=TABLE):
    shapes = tuple([torch.export.Dim.AUTO] * tensor.dim() for tensor in tensors)
    program = torch.export.export(Wrapper(function), tensors, dynamic_shapes=(shapes,))
    program = program.run_decompositions(table)
    assert not any("gridwarp" in str(node.target) for node in program.graph.nodes)
    return program


@pytest.mark.parametrize("seed", range(settings.default.max_examples // 40))
def test_exports_of_random_calls(seed):
    case = export_case(seed)
    case.check(decomposed(*case).module()(*case.tensors))


@pytest.mark.parametrize(
    "function", [warp_affine, affine_grid, resize, interpolate, deformable_attention]
)
def test_shapes_stay_dynamic_and_the_program_can_be_saved(function, tmp_path):
    call = next(call for call in CALLS if call.function is function)
    torch.export.save(decomposed(function, call.tensors()), tmp_path / "program.pt2")
    program, others = torch.export.load(tmp_path / "program.pt2").module(), call.tensors(n=8)
    assert_close(program(*others), function(*others), rtol=1e-4, atol=1e-4)


def test_merged_with_torchs_own_table():
    def function(image, flow):
        return gridwarp.resize_argmax(gridwarp.warp_flow(image, flow), [7, 9])

    tensors, table = (
        (torch.randn(2, 3, 4, 5), torch.randn(2, 2, 4, 5)),
        torch.export.default_decompositions(),
    )
    table.update(TABLE)
    assert_close(decomposed(function, tensors, table).module()(*tensors), function(*tensors))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("grid_sample", r"padding_mode=\['constant', 'reflection'\]"),
        ("warp_flow", "padding_mode='circular'"),
        ("splat", "gridwarp::splat"),
        ("antialiased_warp", "an antialiased warp"),
        ("spline_resize", "mode='bspline5'"),
        ("spline_filter", "gridwarp::spline_filter"),
    ],
)
def test_refusals_name_their_cause(name, message):
    call = next(call for call in CALLS if call.function.__name__ == name)
    with pytest.raises(NotImplementedError, match=f"standard operators cannot express {message}"):
        decomposed(call.function, call.tensors())
