"""Both exporters give standard nodes, which ONNX Runtime runs to the same result."""

import io
from functools import partial

import onnx
import onnxruntime
import pytest
import torch
from torch.testing import assert_close

import gridwarp
from calls import Wrapper
from gridwarp import affine_grid, grid_sample, resize, warp_affine, warp_flow

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:.*might cause the trace to be incorrect"
)
each_exporter = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])
IMAGE, GRID, VOLUME = (2, 3, 5, 6), (2, 4, 7, 2), (2, 3, 4, 5, 6)


def export(function, tensors, dynamo, **settings):
    model = Wrapper(function).eval()
    if dynamo:
        return torch.onnx.export(
            model, tensors, opset_version=20, verbose=False, **settings
        ).model_proto
    file = io.BytesIO()
    torch.onnx.export(model, tensors, file, opset_version=20, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def run(model, tensors):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feed = {given.name: t.numpy() for given, t in zip(session.get_inputs(), tensors, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0])


CASES = {
    "plain": (
        "GridSample",
        partial(grid_sample, mode="bicubic", padding_mode="reflection"),
        IMAGE,
        GRID,
    ),
    "volume": (
        "GridSample",
        partial(grid_sample, mode="nearest", align_corners=True),
        VOLUME,
        (2, 2, 3, 4, 3),
    ),
    "pixels": (
        "GridSample",
        partial(grid_sample, padding_mode="border", pixel_coords=True, indexing="ij"),
        IMAGE,
        (1, 9, 2),
    ),
    "fill": (
        "GridSample",
        partial(grid_sample, padding_mode="constant", fill=[1, 2, 3]),
        (1, 3, 8),
        (2, 3, 4, 1),
    ),
    "flow": (
        "GridSample",
        partial(warp_flow, padding_mode="reflection", align_corners=True),
        IMAGE,
        (2, 2, 5, 6),
    ),
    "affine": ("AffineGrid", partial(warp_affine, size=[3, 4]), IMAGE, (2, 2, 3)),
    "projective": (
        "GridSample",
        partial(warp_affine, indexing="ij", padding_mode="border"),
        IMAGE,
        (2, 3, 3),
    ),
    "affine_grid": ("AffineGrid", partial(affine_grid, size=VOLUME), (2, 3, 4)),
    "nearest": (
        "Resize",
        partial(resize, size=[7, 9], coordinate_mode="align_corners", nearest_mode="ceil"),
        IMAGE,
    ),
    "cubic": (
        "Resize",
        partial(resize, size=[9, 4], mode="bicubic", coordinate_mode="half_pixel"),
        IMAGE,
    ),
    "linear": ("Resize", partial(resize, size=[7, 3, 9], mode="linear"), VOLUME),
    "antialias": (
        "Resize",
        partial(gridwarp.interpolate, size=[3, 2], mode="bicubic", antialias=True),
        IMAGE,
    ),
    "scale_factor": (
        "Resize",
        partial(gridwarp.interpolate, scale_factor=1.7, mode="linear"),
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
def test_an_integer_image(dynamo):
    tensors = torch.randint(256, IMAGE, dtype=torch.uint8), torch.randn(GRID)
    assert torch.equal(run(export(grid_sample, tensors, dynamo), tensors), grid_sample(*tensors))


def test_dynamic_shapes():
    def function(image, flow):
        return resize(warp_flow(image, flow), [2 * image.shape[2], 3], "linear")

    tensors, others = (
        (torch.randn(n, 3, n + 1, n + 2), torch.randn(n, 2, n + 1, n + 2)) for n in (4, 7)
    )
    shapes = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    model = export(function, tensors, True, dynamic_shapes=((shapes, shapes),))
    assert_close(run(model, others), function(*others), rtol=1e-4, atol=1e-4)


def test_patched_code_exports():
    tensors = torch.randn(IMAGE), torch.randn(GRID)
    with gridwarp.patch():
        model = export(lambda x, g: torch.nn.functional.grid_sample(x, g), tensors, True)
    assert [node.op_type for node in model.graph.node] == ["GridSample"]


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
        ("mode='lanczos'", lambda x, _: resize(x, [3, 3], "lanczos")),
        (
            "antialias with",
            lambda x, _: gridwarp.interpolate(x, 3, None, "bilinear", True, None, True),
        ),
        ("mode='label'", lambda x, _: resize(x.int(), [3, 3], "label")),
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
