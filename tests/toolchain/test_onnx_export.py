"""Both exporters give standard nodes, which ONNX Runtime runs to the same result."""

import io
from functools import partial

import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from hypothesis import settings
from torch.testing import assert_close

import gridwarp
from gridwarp import grid_sample, resize, warp_affine, warp_flow
from tests.support.calls import Wrapper
from tests.support.export_cases import export_case, far_cases, nan_cases, photo_cases

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:.*might cause the trace to be incorrect"
)
each_exporter = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])
IMAGE, GRID, VOLUME = (2, 3, 5, 6), (2, 4, 7, 2), (2, 3, 4, 5, 6)


def export(function, tensors, dynamo, opset=20, **options):
    model = Wrapper(function).eval()
    if dynamo:
        return torch.onnx.export(
            model, tensors, opset_version=opset, verbose=False, **options
        ).model_proto
    file = io.BytesIO()
    torch.onnx.export(model, tensors, file, opset_version=opset, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def dynamic(tensors, dynamo):
    if dynamo:
        return {"dynamic_shapes": (tuple([torch.export.Dim.AUTO] * t.dim() for t in tensors),)}
    axes = {f"input{i}": {d: f"n{i}{d}" for d in range(t.dim())} for i, t in enumerate(tensors)}
    return {"input_names": list(axes), "dynamic_axes": axes}


def run(model, tensors):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    arrays = [tensor.contiguous().numpy() for tensor in tensors]
    feed = {given.name: a for given, a in zip(session.get_inputs(), arrays, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0])


@pytest.mark.parametrize(
    ("dynamo", "opset"),
    [*((True, opset) for opset in range(16, 24)), *((False, opset) for opset in range(16, 21))],
)
def test_random_calls_run_and_match_or_are_refused_by_name(dynamo, opset):
    count = settings.default.max_examples // (130 if dynamo else 10)
    for seed in range(1000 * opset, 1000 * opset + count):
        case = export_case(seed)
        data = case.tensors[0]
        if len(case.tensors) == 2 and opset < 20 and (data.dim() == 5 or data.itemsize == 8):
            with pytest.raises(RuntimeError, match=r"cannot express sampling .* before opset 20"):
                export(*case, dynamo, opset)
            continue
        model = export(*case, dynamo, opset, **(dynamic(case.tensors, dynamo) if seed % 2 else {}))
        assert {n.domain for n in model.graph.node} == {""}
        tensors = case.longer() if seed % 2 else case.tensors
        case.check(run(model, tensors), tensors)


@each_exporter
@pytest.mark.parametrize("cases", [far_cases, nan_cases, photo_cases])
def test_hard_calls(cases, dynamo):
    # The newer exporter takes a second for each.
    for case in list(cases())[:: 7 if dynamo else 1]:
        case.check(run(export(*case, dynamo), case.tensors))


# Calls that must take the one node that runtimes have made fast, or that are never drawn above.
CASES = {
    "plain": ("GridSample", partial(grid_sample, mode="bicubic"), IMAGE, GRID),
    "nearest": ("Resize", partial(gridwarp.interpolate, scale_factor=2), IMAGE),
    "linear": ("Resize", partial(resize, size=[7, 3, 9], mode="linear"), VOLUME),
    "antialias": (
        "Resize",
        partial(gridwarp.interpolate, size=[3, 2], mode="bicubic", antialias=True),
        IMAGE,
    ),
    "argmax": ("ArgMax", partial(gridwarp.resize_argmax, size=[7, 9]), IMAGE),
    "attention": (
        "GridSample",
        lambda value, at, weights: gridwarp.deformable_attention(
            value, [(2, 3), (1, 2)], at.sigmoid(), weights
        ),
        (2, 8, 3, 4),
        (2, 5, 3, 2, 4, 2),
        (2, 5, 3, 2, 4),
    ),
    "volume_attention": (
        "GridSample",
        lambda value, at, weights: gridwarp.deformable_attention(
            value, [(2, 3, 4), (1, 2, 1)], at.sigmoid(), weights, [1, 3]
        ),
        (2, 26, 3, 4),
        (2, 5, 3, 4, 3),
        (2, 5, 3, 4),
    ),
}


@each_exporter
@pytest.mark.parametrize("name", CASES)
def test_export(name, dynamo):
    node, function, *shapes = CASES[name]
    tensors = tuple(torch.randn(shape) for shape in shapes)
    model = export(function, tensors, dynamo)
    assert node in {n.op_type for n in model.graph.node}
    assert {n.domain for n in model.graph.node} == {""}
    assert_close(run(model, tensors), function(*tensors), rtol=1e-4, atol=1e-4)


@each_exporter
def test_one_matrix_for_a_dynamic_batch(dynamo):
    theta, tensors = torch.randn(1, 2, 3), (torch.randn(IMAGE),)
    model = export(lambda x: warp_affine(x, theta), tensors, dynamo, **dynamic(tensors, dynamo))
    for batch in (1, 3):
        image = torch.randn(batch, *IMAGE[1:])
        assert_close(run(model, [image]), warp_affine(image, theta), rtol=1e-4, atol=1e-4)


@each_exporter
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_large_fill_stays_outside(mode, dynamo):
    function = partial(grid_sample, mode=mode, padding_mode="constant", fill=1e6)
    tensors = torch.randn(2, 3, 20, 20), torch.rand(GRID) - 0.5
    actual = run(export(function, tensors, dynamo), tensors)
    assert_close(actual, function(*tensors), rtol=1e-4, atol=1e-4)


@each_exporter
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_reflecting_about_a_single_pixel(mode, dynamo):
    """ONNX Runtime 1.23 reads beyond such an axis, which shows if the next channel is NaN."""
    function = partial(grid_sample, mode=mode, padding_mode="reflection", align_corners=True)
    example = torch.randn(IMAGE), torch.randn(GRID)
    for_any_size = export(function, example, dynamo, **dynamic(example, dynamo))
    for size in (1, 6), (5, 1), (1, 1), (2, 3):
        tensors = torch.randn(2, 3, *size), example[1]
        tensors[0][:, 1] = torch.nan
        for model in export(function, tensors, dynamo), for_any_size:
            actual, expected = run(model, tensors), function(*tensors)
            assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_dynamic_shapes():
    def function(image, flow):
        return resize(warp_flow(image, flow), [2 * image.shape[2], 3], "linear")

    tensors, others = (
        (torch.randn(n, 3, n + 1, n + 2), torch.randn(n, 2, n + 1, n + 2)) for n in (4, 7)
    )
    shapes = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    model = export(function, tensors, True, dynamic_shapes=((shapes, shapes),))
    assert_close(run(model, others), function(*others), rtol=1e-4, atol=1e-4)


def stock_model(image, theta):
    grid = F.affine_grid(theta, [2, 3, 4, 7], align_corners=False)
    return F.interpolate(F.grid_sample(image, grid, align_corners=False), [5, 9], mode="bilinear")


@pytest.mark.parametrize(("dynamo", "opset"), [(True, 16), (True, 18), (True, 20), (False, 20)])
def test_a_patch_does_not_change_the_model(dynamo, opset):
    tensors = torch.randn(IMAGE), torch.randn(2, 2, 3)
    with gridwarp.patch():
        patched = export(stock_model, tensors, dynamo, opset)
    plain = export(stock_model, tensors, dynamo, opset)
    assert [n.op_type for n in patched.graph.node] == [n.op_type for n in plain.graph.node]
    assert_close(run(patched, tensors), stock_model(*tensors), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("patched", [True, False])
def test_an_exported_program(patched):
    tensors, function = (
        (torch.randn(IMAGE), torch.randn(2, 2, 3)),
        stock_model if patched else warp_affine,
    )
    with gridwarp.patch():
        program = torch.export.export(Wrapper(function), tensors)
    if not patched:
        program = program.run_decompositions(gridwarp.decompositions())
    model = torch.onnx.export(program, verbose=False).model_proto
    assert_close(run(model, tensors), function(*tensors), rtol=1e-4, atol=1e-4)


@each_exporter
@pytest.mark.parametrize(
    ("message", "function"),
    [
        ("padding_mode='circular'", partial(grid_sample, padding_mode="circular")),
        (
            "padding_mode=.'zeros', 'border'.",
            partial(grid_sample, padding_mode=["zeros", "border"]),
        ),
        ("cubic_coeff_a=-0.5", partial(grid_sample, mode="cubic", cubic_coeff_a=-0.5)),
        ("mode='bspline3'", partial(grid_sample, mode="bspline3", prefilter=False)),
        ("mode='bspline3'", lambda x, _: resize(x, [3, 3], "bspline3", prefilter=False)),
        ("mode='label'", lambda x, g: grid_sample(x.int(), g, "label")),
        ("an antialiased warp", lambda x, _: warp_affine(x, torch.eye(2, 3)[None], antialias=True)),
        ("mode='label'", lambda x, _: resize(x.int(), [3, 3], "label")),
        ("an input of dtype torch.int64", lambda x, _: resize(x.long(), [3, 3], "linear")),
        ("an input of dtype torch.bool", lambda x, _: resize(x > 0, [3, 3], "linear")),
        ("extent='edges'", partial(grid_sample, extent="edges")),
        (
            "nearest_mode='round_prefer_ceil'",
            partial(grid_sample, mode="nearest", nearest_mode="round_prefer_ceil"),
        ),
        ("spline_filter", lambda x, _: gridwarp.spline_filter(x)),
        ("splat", lambda x, g: gridwarp.splat(x, g, [3, 3])),
    ],
)
def test_refusals_name_the_option(message, function, dynamo):
    with pytest.raises(RuntimeError, match=f"ONNX cannot express {message}"):
        export(function, (torch.randn(2, 3, 4, 7), torch.randn(GRID)), dynamo)


@each_exporter
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_an_empty_axis_is_named_as_the_cause(padding, dynamo):
    function = partial(grid_sample, padding_mode=padding, align_corners=True)
    with pytest.raises(RuntimeError, match="an empty spatial axis"):
        export(function, (torch.randn(2, 3, 0, 7), torch.randn(GRID)), dynamo)
