"""`gridwarp run` and `check` with other libraries."""

import pytest

from tests.support.command import GRIDWARP, PYTHON, checked, printed_by


def test_run_reaches_dask_and_jupyter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where the kernel's sockets lie
    workers = "-m", "tests.support.workers", "dask", "jupyter"
    assert printed_by(GRIDWARP, "run", PYTHON, *workers).split() == ["True", "True"]


@pytest.mark.parametrize(
    ("library", "call"),
    [
        (
            "SimpleITK as s",
            "s.Resample(s.GetImageFromArray(image), s.Transform(2, 0), s.sitkBSpline)",
        ),
        ("skimage.transform as s", "for _ in range(8): s.rotate(image, 20)"),
    ],
)
def test_a_program_without_torch_loads_it_once_that_pays(library, call):
    program = f"""
import sys, numpy, {library}
for side in 64, 3500:
    image = numpy.ones((side, side), "f")
    {call}
    print("gridwarp" in sys.modules)
"""
    assert printed_by(GRIDWARP, "run", PYTHON, "-c", program).split() == ["False", "True"]


EVERY_TARGET = """
import numpy, torch, torchvision, SimpleITK as sitk, skimage.transform
from monai.networks.layers import GaussianFilter
from torchvision.transforms.v2 import functional as v2
from transformers.models.deformable_detr import modeling_deformable_detr as detr
from tests.support import medical_cases

torch.manual_seed(0)
scan, labels = medical_cases.brain(2)
image = torch.rand(1, 8, 64, 64, requires_grad=True)
photo = torch.randint(256, (3, 200, 200)).byte()
results = [v2.rotate(photo, 20, v2.InterpolationMode.BILINEAR), v2.gaussian_blur(photo, 9)]
results += medical_cases.nnunet_augmentation(scan, labels, [64] * 3)()
results.append(skimage.transform.rotate(photo.permute(1, 2, 0).numpy(), 20))
turn = sitk.Euler3DTransform([0] * 3, 0.1)
turned = sitk.Resample(sitk.GetImageFromArray(scan), turn, sitk.sitkBSpline)
results.append(sitk.GetArrayFromImage(turned))
value, shapes = image.view(1, -1, 2, 4), [(64, 64)]
points = torch.rand(1, 4096, 2, 1, 4, 2), torch.rand(1, 4096, 2, 1, 4)
for result in (
    GaussianFilter(2, 1.0)(image),
    torchvision.ops.deform_conv2d(image, torch.randn(1, 18, 62, 62), torch.randn(4, 8, 3, 3)),
    detr.MultiScaleDeformableAttention()(value, torch.tensor(shapes), shapes, None, *points, 64),
):
    results += [result.detach(), *torch.autograd.grad(result.square().sum(), image)]
print([hash(numpy.asarray(result).tobytes()) for result in results], torch.rand(()).item())
"""


def test_check_compares_every_target_and_changes_no_result(tmp_path):
    printed, report, rows = checked(tmp_path, PYTHON, "-c", EVERY_TARGET, PYTHONHASHSEED=0)
    assert printed.startswith(printed_by(PYTHON, "-c", EVERY_TARGET, PYTHONHASHSEED=0))
    assert report["different"] == []
    with_gradients = (
        "monai.separable_filtering",
        "torchvision.deform_conv2d",
        "transformers.MultiScaleDeformableAttention.forward",
    )
    assert {name for name, row in rows.items() if row["compared"]} >= {
        "torchvision.rotate_image",
        "torchvision.gaussian_blur_image",
        "batchgeneratorsv2.SpatialTransform._apply_to_segmentation",
        "skimage.warp",
        "SimpleITK.ResampleImageFilter.Execute",
        *(name + part for name in with_gradients for part in ("", " backward")),
    }
    # The original attention's calls of these are counted as its own.
    assert not {"torch.grid_sampler_2d", "torch.grid_sampler_2d_backward"} & set(rows)
