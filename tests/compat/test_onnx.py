"""compat.onnx and resize against the onnx package's node cases, and against ONNX Runtime."""

import importlib
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx.backend.test.case import node as node_cases

import gridwarp
from gridwarp.compat import onnx as compat
from tests.support.cases import COORDINATE_MODES, NEAREST_MODES, STOCK_PADDINGS


def cases_of(op_type):
    """Importing a module of node cases builds them. Each gives its attributes and arrays."""
    importlib.import_module(f"{node_cases.__name__}.{op_type.lower()}")
    for case in node_cases._NodeTestCases:
        node = case.model.graph.node[0]
        if len(case.model.graph.node) == 1 and node.op_type == op_type:
            values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            attributes = {k: v.decode() if isinstance(v, bytes) else v for k, v in values.items()}
            inputs, (expected,) = case.data_sets[0]
            yield case.name, attributes, [torch.from_numpy(array) for array in inputs], expected


def test_grid_sample_and_affine_grid_node_cases(device):
    count = 0
    for op_type, function in (
        ("GridSample", compat.grid_sample),
        ("AffineGrid", compat.affine_grid),
    ):
        for name, attributes, inputs, expected in cases_of(op_type):
            actual = function(*(tensor.to(device) for tensor in inputs), **attributes)
            # Some expected values are given to four decimals.
            np.testing.assert_allclose(actual.cpu(), expected, rtol=1e-5, atol=1e-4, err_msg=name)
            count += 1
    assert count >= 22


def test_nearest_resize_node_cases(device):
    count = 0
    for name, attributes, (image, target, *_), expected in cases_of("Resize"):
        coordinate_mode = attributes.get("coordinate_transformation_mode", "half_pixel")
        scales = np.divide(expected.shape, image.shape)[attributes.get("axes", slice(None))]
        # A scale that the sizes do not give back cannot be expressed.
        if (
            attributes.get("mode", "nearest") != "nearest"
            or coordinate_mode not in COORDINATE_MODES
            or attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch"
            or (target.is_floating_point() and not np.allclose(target, scales))
        ):
            continue
        rounding = attributes.get("nearest_mode", "round_prefer_floor")
        actual = gridwarp.resize(
            image.to(device), expected.shape[2:], "nearest", coordinate_mode, rounding
        )
        np.testing.assert_array_equal(actual.cpu(), expected, err_msg=name)
        count += 1
    assert count >= 10


def run_node(op_type, opset, inputs, **attributes):
    helper = onnx.helper
    feed = {f"input{i}": t.numpy() for i, t in enumerate(inputs) if t is not None}
    names = ["" if t is None else f"input{i}" for i, t in enumerate(inputs)]
    declared = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for n, a in feed.items()
    ]
    result = helper.make_tensor_value_info("result", declared[0].type.tensor_type.elem_type, None)
    graph = helper.make_graph(
        [helper.make_node(op_type, names, ["result"], **attributes)], "g", declared, [result]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return torch.from_numpy(
        onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
    )


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("padding", STOCK_PADDINGS)
@pytest.mark.parametrize(
    ("opset", "rank", "mode"),
    [(16, 2, mode) for mode in ("nearest", "bilinear", "bicubic")]
    + [
        (opset, rank, mode)
        for opset in (20, 22)
        for rank, mode in [*itertools.product((2, 3), ("nearest", "linear")), (2, "cubic")]
    ],
)
def test_grid_sample_against_onnx_runtime(opset, rank, mode, padding, align):
    image, grid = (
        torch.randn(2, 3, *[4, 6, 7][:rank]),
        5 * torch.rand(2, *[5, 8, 3][:rank], rank) - 2.5,
    )
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
    expected = run_node("GridSample", opset, [image, grid], **attributes)
    torch.testing.assert_close(
        compat.grid_sample(image, grid, **attributes), expected, rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("size", [(2, 3, 5, 6), (2, 1, 3, 4, 7)])
def test_affine_grid_against_onnx_runtime(size, align):
    inputs = [torch.randn(2, len(size) - 2, len(size) - 1), torch.tensor(size)]
    expected = run_node("AffineGrid", 20, inputs, align_corners=align)
    torch.testing.assert_close(compat.affine_grid(*inputs, align), expected)


@pytest.mark.parametrize("coordinate_mode", COORDINATE_MODES)
@pytest.mark.parametrize(
    ("mode", "rounding"),
    [("linear", "floor"), ("cubic", "floor"), *(("nearest", r) for r in NEAREST_MODES)],
)
def test_resize_against_onnx_runtime(mode, rounding, coordinate_mode):
    # ONNX Runtime divides by the inverse scale, so ties agree only where both are exact.
    image, size = (
        torch.randn(1, 2, 5, 8),
        [20, 4] if "corners" not in coordinate_mode else [17, 15],
    )
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": coordinate_mode.removesuffix("_float32"),
        "nearest_mode": rounding,
    }
    expected = run_node(
        "Resize", 19, [image, None, None, torch.tensor([1, 2, *size])], **attributes
    )
    torch.testing.assert_close(
        gridwarp.resize(image, size, mode, coordinate_mode, rounding), expected
    )
