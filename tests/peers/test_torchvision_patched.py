"""torchvision ends the same with the patch and without, and reaches our kernels."""

import random
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torchvision import ops, transforms, tv_tensors
from torchvision.transforms import InterpolationMode, v2

import gridwarp
from tests.support.convolution_cases import random_convolution, result_and_gradients
from tests.support.memory import scratch_bytes
from tests.support.patch_cases import both_outcomes, counting, in_layout, our_operators, rarely
from tests.support.project import needs_torchscript

NEAREST, BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR
TAKEN = [torch.uint8, torch.float32] * 3 + [torch.float64, torch.bool]
TAKEN += [torch.int8, torch.int16, torch.int32, torch.int64]
LEFT = [torch.float16, torch.bfloat16, torch.uint16]


def noise(shape, dtype):
    if dtype.is_floating_point:
        return torch.rand(shape).to(dtype)
    return torch.randint(2 if dtype == torch.bool else 128, shape).to(dtype)


def assert_alike(actual, expected, is_nearest, name, is_oblique=True, precision=None):
    looks = [(type(t), t.dtype, t.shape, t.squeeze().stride()) for t in (actual, expected)]
    assert looks[0] == looks[1], name
    assert torch.equal(actual.isnan(), expected.isnan()), name
    error = (actual.double() - expected.double()).abs().nan_to_num()
    if is_nearest:
        # Some processors fuse the sums of torchvision's grid, which can move a point across a tie.
        assert (error > 0).sum() <= is_oblique * max(error.numel() / 2000, 6), name
    elif actual.is_floating_point():
        eps = max(torch.finfo(dtype).eps for dtype in (actual.dtype, precision or actual.dtype))
        rounding = 4 * max(actual.shape) * eps
        assert (error <= rounding * (1 + expected.abs().nan_to_num().max())).all(), name
    else:
        assert (error <= 1).all() and (error > 0).sum() <= max(error.numel() / 10, 6), name


def random_warp(seed):
    """A call, valid or not, and the arguments of assert_alike for it."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    library = rng.choice([v2, v2, transforms]).functional
    batch = rng.choice([(), (), (1,), (3,), rarely(rng, (2,), (0,)), (2, 3)])
    channels = rng.choice([1, 3, 3, 8])
    height, width = (rng.choice([rng.randint(1, 9), *[rng.randint(10, 150)] * 3]) for _ in "yx")
    dtype = rarely(rng, rng.choice(TAKEN), *LEFT)
    image = noise((*batch, channels, height, width), dtype)
    image = image.movedim(-3, -1).contiguous().movedim(-1, -3) if seed % 3 == 0 else image
    image = in_layout(rng, image) if seed % 3 == 1 else image
    fills = [None, 0, [0.0], 1, [0.6], [float(c % 2) for c in range(channels)], [99.5]]
    fill = rarely(rng, rng.choice(fills), [1.0, 2.0], -1, 300, torch.nan, [], "red")
    mode = rarely(rng, rng.choice([NEAREST, BILINEAR]), InterpolationMode.BICUBIC)
    angle, name = (
        rng.uniform(-180, 180),
        rng.choice(["affine", "scale", "rotate", "tilt", "elastic"]),
    )
    if name in ("affine", "scale"):
        # Halves and thirds put whole rows on ties.
        shift = [rng.choice([0, 0.5, 3, -7.5, rng.uniform(-9, 9)]) for _ in "xy"]
        scale = rng.choice([1, 2, 0.5, 1.5, rng.uniform(0.3, 3)])
        angle, shear = (angle, rng.uniform(-20, 20)) if name == "affine" else (0, 0)
        call = partial(library.affine, image, angle, shift, scale, shear)
    elif name == "rotate":
        center = rng.choice([None, None, [3, 4]])
        call = partial(library.rotate, image, angle, expand=rng.random() < 0.4, center=center)
    elif name == "tilt":
        corners = [[0, 0], [width, 0], [width, height], [0, height]]
        moved = [[x + rng.uniform(-0.3, 0.3) * width, y + 0.1 * x] for x, y in corners]
        call = partial(library.perspective, image, corners, moved)
    else:
        displacement = 0.1 * torch.randn(1, height, width, 2)
        displacement[0, 0, 0, 0] *= rarely(rng, 1, torch.nan, torch.inf)
        displacement = rarely(rng, displacement, displacement.double(), displacement[:, :1])
        call = partial(library.elastic_transform, image, in_layout(rng, displacement))
    # The older elastic transform computes in the dtype of its displacement.
    is_narrowed = name == "elastic" and library is transforms.functional
    precision = displacement.dtype if is_narrowed else None
    is_oblique = name not in ("scale", "elastic")
    return (
        partial(call, interpolation=mode, fill=fill),
        mode == NEAREST,
        seed,
        is_oblique,
        precision,
    )


def test_random_warps_valid_or_not(monkeypatch):
    sampler = torch.grid_sampler

    def sound_sampler(image, grid, *options):
        """In half precision, stock's CPU kernel can give another result at each call."""
        if image.dtype == grid.dtype and image.dtype in (torch.float16, torch.bfloat16):
            return sampler(image.float(), grid.float(), *options).to(image.dtype)
        return sampler(image, grid, *options)

    monkeypatch.setattr(torch, "grid_sampler", sound_sampler)
    valid = 0
    with counting() as counts:
        for seed in range(2500):
            call, *kind = random_warp(seed)
            if results := both_outcomes(call):
                assert_alike(*results[::-1], *kind)
                valid += 1
    # Each unpatched call has one of these, and so has each that the patch leaves.
    left = counts["aten::grid_sampler"] - valid
    assert 1700 < valid < 2400 and left < 0.25 * valid < counts["gridwarp::_torchvision_warp"]


def pipelines(library):
    return {
        "crop": library.Compose(
            [library.RandomResizedCrop(64), library.RandomRotation(30, BILINEAR, fill=1)]
        ),
        "affine": library.RandomAffine(20, (0.1, 0.1), (0.7, 1.3), 10, BILINEAR),
        "perspective": library.RandomPerspective(p=1),
        "elastic": library.ElasticTransform(),
    }


@pytest.mark.parametrize("batch", [(), (2,), (2, 3)], ids=["image", "video", "videos"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", pipelines(v2))
def test_a_pipeline_with_masks_and_boxes(name, dtype, batch):
    image = (tv_tensors.Video if batch else tv_tensors.Image)(noise((*batch, 3, 90, 121), dtype))
    masks = [noise(*kind) for kind in (((8, 90, 121), torch.bool), ((90, 121), torch.int64))]
    boxes = tv_tensors.BoundingBoxes([[5, 9, 60, 70]], format="XYXY", canvas_size=(90, 121))

    def augment():
        torch.manual_seed(1)
        return pipelines(v2)[name](image, boxes, *map(tv_tensors.Mask, masks))

    expected, actual = both_outcomes(augment)
    # An elastic displacement is blurred in float32, whatever the image's dtype.
    precision = torch.float32 if name == "elastic" else None
    assert_alike(actual[0], expected[0], False, name, precision=precision)
    assert torch.equal(actual[1], expected[1])
    for ours, theirs in zip(actual[2:], expected[2:], strict=True):
        assert_alike(ours, theirs, True, name)
    with gridwarp.patch(), counting() as counts:
        augment()
    assert (counts["gridwarp::_torchvision_warp"], counts["aten::grid_sampler"]) == (3, 0)


@pytest.mark.parametrize("library", [v2, transforms], ids=["v2", "older"])
@pytest.mark.parametrize("mode", [NEAREST, BILINEAR], ids=str)
def test_rand_augment(library, mode):
    photo, augment = noise((3, 100, 131), torch.uint8), library.RandAugment(1, interpolation=mode)

    def call(seed):
        torch.manual_seed(seed)
        return augment(photo)

    with counting() as counts:
        for seed in range(60):
            assert_alike(*both_outcomes(partial(call, seed))[::-1], mode == NEAREST, seed)
    assert counts["gridwarp::_torchvision_warp"] == counts["aten::grid_sampler"] > 10


@pytest.mark.parametrize("mode", list(InterpolationMode)[:4], ids=str)
def test_a_resized_photo_has_the_same_bits(mode):
    photo = noise((120, 160, 3), torch.uint8).permute(2, 0, 1)
    call = partial(v2.functional.resized_crop, photo, 9, 13, 100, 140, [64, 71], mode)
    assert_close(*both_outcomes(call), rtol=0, atol=0, check_stride=True)
    with gridwarp.patch():
        assert our_operators(call) == {"_resize"}


@pytest.mark.parametrize("name", ["rotate", "perspective", "elastic"])
def test_no_grid_and_no_float_copy(name):
    photo, corners = noise((3, 500, 600), torch.uint8), [[0, 0], [600, 0], [600, 500], [0, 500]]
    arguments = {
        "rotate": [20],
        "perspective": [corners, [[30, 20], *corners[1:]]],
        "elastic": [0.01 * torch.randn(1, 500, 600, 2)],
    }
    call = partial(getattr(v2.functional, name), photo, *arguments[name], BILINEAR, fill=0)
    with gridwarp.patch():
        assert scratch_bytes(call) < photo.numel() / 20


TOOLS = {
    "gradient": lambda f, x: torch.autograd.grad(f(x.requires_grad_()).square().sum(), x)[0],
    "vmap": lambda f, x: torch.vmap(f)(x[None]),
    "compile": lambda f, x: torch.compile(f, backend="eager", fullgraph=True)(x),
    "autocast": lambda f, x: torch.autocast("cpu")(f)(x),
    "meta": lambda f, x: torch.tensor(f(x.to("meta")).shape),
    "trace": lambda f, x: torch.jit.trace(f, x, check_trace=False)(x.flip(-1)),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tool", TOOLS)
def test_torchs_tools_see_the_original(tool):
    image, weight, offset = (
        torch.rand(1, 3, 20, 30),
        torch.rand(2, 3, 1, 1),
        torch.rand(1, 2, 20, 30),
    )

    def model(x):
        turned = v2.functional.rotate(x, 20.0, BILINEAR)
        return turned if tool == "vmap" else ops.deform_conv2d(turned.float(), offset, weight)

    expected = TOOLS[tool](model, image.clone())
    torch.compiler.reset()
    with gridwarp.patch():
        assert_close(TOOLS[tool](model, image.clone()), expected, rtol=1e-4, atol=1e-4)


@needs_torchscript
def test_a_script_names_no_gridwarp():
    with gridwarp.patch():
        for function in (
            v2.functional.affine_image,
            transforms.functional.rotate,
            ops.deform_conv2d,
        ):
            assert "gridwarp::" not in str(torch.jit.script(function).inlined_graph)


def test_an_import_under_the_patch():
    program = """
import torch, gridwarp
gridwarp.patch()
from torchvision.transforms import functional, v2
from tests.support.patch_cases import our_operators
for library in (functional, v2.functional):
    print(*our_operators(lambda: library.rotate(torch.rand(3, 9, 9), 20)))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["_torchvision_warp"] * 2


def test_random_convolutions_valid_or_not():
    taken = 0
    for seed in range(200):
        rng = random.Random(seed)
        call = random_convolution(seed, [rarely(rng, 2, 1, 3)], rng.choice(TAKEN[5:7]))
        offset = call["offset"]
        lost = offset.where(torch.rand(offset.shape) < 0.9, torch.inf)  # NaN can crash the original
        call["offset"] = rarely(rng, offset, lost, offset[:1], offset.half(), offset[..., :1])
        call["stride"] = rarely(rng, call["stride"], -1, 1, [1])  # 0 crashes the original
        run = partial(result_and_gradients, ops.deform_conv2d, call)
        if results := both_outcomes(run):
            assert_close(*results, rtol=1e-4, atol=1e-4, equal_nan=True)
            assert [t.squeeze().stride() for t in results[0]] == [
                t.squeeze().stride() for t in results[1]
            ]
            with gridwarp.patch():
                taken += "deform_conv2d" in our_operators(run)
    assert taken > 150


def test_the_module_keeps_no_columns_for_its_backward_pass():
    layer, image, offset = (
        ops.DeformConv2d(32, 8, 3),
        torch.rand(2, 32, 60, 60),
        torch.rand(2, 18, 58, 58),
    )
    with gridwarp.patch(), torch.profiler.profile(profile_memory=True) as profile:
        result = layer(image, offset)
    events = profile.profiler.kineto_results.events()
    assert "gridwarp::deform_conv2d" in {event.name() for event in events}
    assert sum(e.nbytes() for e in events if e.name() == "[memory]") < 1.1 * result.nbytes
    assert_close(result, layer(image, offset))
