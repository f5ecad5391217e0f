"""The libraries that medical pipelines use, on nilearn's bundled MNI template."""

import subprocess
import sys
from functools import partial

import dask.array
import nibabel.processing
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from batchgenerators.augmentations.utils import resize_segmentation
from dask_image.ndinterp import affine_transform
from monai.transforms import Resample
from nilearn.datasets import load_mni152_template
from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape
from scipy.spatial.transform import Rotation

import gridwarp

TURN = Rotation.from_euler("xyz", [10, 7, -12], degrees=True).as_matrix()


@pytest.fixture(scope="module")
def template():
    return load_mni152_template(resolution=2)


@pytest.fixture(scope="module")
def volume(template):
    """Cropped, so that the brain reaches the edges."""
    return 255 * template.get_fdata()[15:85, 15:100, 10:75]


def labels_of(volume, count=12):
    return np.digitize(volume, np.linspace(1, 255, count)).astype(np.int16)


def check_patched(call, operator, atol):
    expected = call()
    with gridwarp.patch(), torch.profiler.profile() as profile:
        actual = call()
    assert f"gridwarp::{operator}" in {event.name for event in profile.events()}
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("matrix", "offset"),
    [(TURN, [-6.3, 8.1, -2.2]), (np.eye(3), [0.5, -0.5, 1.5]), (np.eye(3) / 2, [-1, 0, 40])],
    ids=["turn", "ties", "halving"],
)
@pytest.mark.parametrize(
    ("theirs", "mode", "padding"),
    [
        (sitk.sitkNearestNeighbor, "nearest", "border"),
        (sitk.sitkLinear, "linear", "border"),
        (sitk.sitkBSpline, "bspline3", "reflection"),
        *((getattr(sitk, f"sitkBSpline{k}"), f"bspline{k}", "reflection") for k in (2, 4, 5)),
    ],
)
def test_simpleitk(volume, theirs, mode, padding, matrix, offset):
    transform = sitk.AffineTransform(matrix.ravel(), offset)
    expected = sitk.Resample(sitk.GetImageFromArray(volume), transform, theirs, -7)
    actual = gridwarp.warp_affine(
        torch.from_numpy(volume)[None, None],
        torch.from_numpy(np.column_stack([matrix, offset]))[None],
        mode=mode,
        padding_mode=padding,
        align_corners=True,
        pixel_coords=True,
        fill=-7,
        nearest_mode="round_prefer_ceil",
        extent="edges",
    )
    assert 0 < (actual == -7).float().mean() < 0.5
    # ITK ends the first sum of its prefilter at 1e-10 of the data.
    atol = 255e-9 if padding == "reflection" else 1e-10
    np.testing.assert_allclose(actual[0, 0], sitk.GetArrayFromImage(expected), rtol=0, atol=atol)


@pytest.mark.parametrize("size", [(98, 119, 91), (140, 170, 130), (35, 85, 26), (61, 47, 100)])
def test_resize_segmentation(volume, size):
    noise = np.random.default_rng(0).integers(5, size=volume.shape, dtype=np.int16)
    for labels in (labels_of(volume), noise):
        actual = gridwarp.resize(torch.from_numpy(labels)[None, None], size, "label", "half_pixel")
        np.testing.assert_array_equal(actual[0, 0], resize_segmentation(labels, size, 1))


def test_nnunets_three_steps_as_direct_calls(volume):
    size = (90, 100, 50)
    resample = partial(
        resample_data_or_seg_to_shape, new_shape=size, current_spacing=[1] * 3, new_spacing=[1] * 3
    )
    image, labels = torch.from_numpy(volume)[None], torch.from_numpy(labels_of(volume))[None]
    # With rational centres, the template's whole grey levels would give exact ties.
    logits = -(image - torch.linspace(0, 80 * np.pi, 5).view(5, 1, 1, 1)).abs()

    resized = gridwarp.resize(image[None], size, "bspline3", "half_pixel")[0]
    np.testing.assert_allclose(resized.clamp(*image.aminmax()), resample(image), atol=1e-9)
    resized = gridwarp.resize(labels[None], size, "label", "half_pixel")[0]
    np.testing.assert_array_equal(resized, resample(labels, is_seg=True, order=1))
    best = gridwarp.resize_argmax(logits[None], size)[0]
    np.testing.assert_array_equal(best, resample(logits, order=1).argmax(0))


@pytest.mark.parametrize("order", [1, 3])
def test_dask_image_on_a_chunked_volume(volume, order):
    chunks = dask.array.from_array(volume, 32)

    def call(scheduler="synchronous"):
        warp = affine_transform(
            chunks, TURN, [-6.3, 8.1, -2.2], order=order, output_chunks=[32] * 3
        )
        return warp.compute(scheduler=scheduler)

    check_patched(call, "_scipy_sample", 1e-9)
    with gridwarp.patch():
        np.testing.assert_array_equal(call("threads"), call())


def test_nibabel(template):
    def call():
        return nibabel.processing.resample_to_output(template, 2.6).get_fdata()

    check_patched(call, "_scipy_separable", 1e-5)


def test_monais_spline_modes(volume):
    grid = torch.cat([40 * torch.randn(3, 9, 9, 9), torch.ones(1, 9, 9, 9)])
    image = torch.from_numpy(volume)[None]
    check_patched(lambda: Resample(3, "mirror")(image, grid).numpy(), "_scipy_sample", 1e-4)


def test_each_library_is_patched_when_it_is_imported():
    program = """
import numpy as np, torch, gridwarp
gridwarp.patch()
import SimpleITK as sitk
from monai.networks.layers import separable_filtering
from skimage.transform import rotate
from tests.support.patch_cases import our_operators
image = np.ones((9, 9), "f4")
for call in (
    lambda: sitk.Resample(sitk.GetImageFromArray(image)),
    lambda: rotate(image, 20),
    lambda: separable_filtering(torch.ones(1, 1, 9), torch.ones(3)),
):
    assert our_operators(call)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
