"""Medical and scientific pipelines on the MNI template, plain and under `gridwarp run`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import blosc2
import numpy as np
import SimpleITK as sitk
import torch
from monai.transforms import Rand3DElastic
from nnunetv2.inference.export_prediction import export_prediction_from_logits
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.preprocessing.resampling.default_resampling import compute_new_shape
from scipy import ndimage
from skimage import transform
from torchvision.transforms import v2

from benchmarks.cpu.photos import as_tensor, one_thread, photo
from benchmarks.jobs import whole
from benchmarks.jobs.job import Job
from tests.support import medical_cases
from tests.support.medical_cases import DATASET, brain, write_nifti


def simpleitk() -> Iterator[Job]:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(torch.get_num_threads())
    scan, labels = map(sitk.GetImageFromArray, brain())
    turn = sitk.Euler3DTransform([length / 2 for length in scan.GetSize()], 0.17, 0.12, -0.21)
    bend = sitk.BSplineTransformInitializer(scan, [6] * 3)
    bend.SetParameters((4 * torch.randn(bend.GetNumberOfParameters())).tolist())
    for name, *arguments in (
        ("nearest", labels, turn, sitk.sitkNearestNeighbor),
        ("linear", scan, turn, sitk.sitkLinear),
        ("cubic spline", scan, turn, sitk.sitkBSpline),
        ("`sitkLabelLinear`", labels, turn, sitk.sitkLabelLinear),
        ("a `BSplineTransform`", scan, bend, sitk.sitkLinear),
    ):
        resample = partial(sitk.Resample, *arguments)
        yield Job(f"`sitk.Resample`, {name}", resample, as_array=sitk.GetArrayFromImage)
    yield Job(
        "TorchIO's resample, affine and elastic", medical_cases.torchio_pipeline(*brain(), 1.2)
    )


def nnunet_case(folder: Path, thickness: int) -> Iterator[Job]:
    scan, labels = (array[::thickness] for array in brain())
    spacing, planned = (thickness, 1, 1), (1.2 if thickness == 1 else 3, 0.9, 0.9)
    files = [str(folder / name) for name in ("scan.nii.gz", "labels.nii.gz", "out")]
    write_nifti(scan, spacing, files[0])
    write_nifti(labels, spacing, files[1])
    plans, preprocessor = medical_cases.nnunet_plans(planned), DefaultPreprocessor(verbose=False)
    kind = "" if thickness == 1 else f", {thickness} mm slices"

    def preprocess() -> Any:
        for old in folder.glob("*.b2nd"):
            old.unlink()
        preprocessor.run_case_save(files[2], files[:1], files[1], *plans, DATASET)
        return blosc2.open(f"{files[2]}.b2nd")[:], blosc2.open(f"{files[2]}_seg.b2nd")[:]

    yield Job(f"nnU-Net's preprocessing{kind}", preprocess)
    properties = preprocessor.run_case(files[:1], None, *plans, DATASET)[2]
    cropped = properties["shape_after_cropping_and_before_resampling"]
    logits = medical_cases.logits_of(labels, compute_new_shape(cropped, spacing, planned).tolist())

    def export() -> Any:
        export_prediction_from_logits(
            logits, properties, *plans[::-1], DATASET, files[2], False, torch.get_num_threads()
        )
        return sitk.GetArrayFromImage(sitk.ReadImage(f"{files[2]}.nii.gz"))

    yield Job(f"nnU-Net's export{kind}", export)


def nnunet() -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        for thickness in (1, 4):
            yield from nnunet_case(Path(folder), thickness)
    with one_thread():
        augment = medical_cases.nnunet_augmentation(*brain(), (128,) * 3)
        yield Job("nnU-Net's augmentation, one thread", augment)


def smoothing() -> Iterator[Job]:
    scan, picture = brain()[0], np.array(photo(768, 1024))
    volume = np.pad(scan[:160, :192], [(0, 0), (0, 0), (0, 224 - scan.shape[2])])
    yield Job("`gaussian_filter`, σ = 2", partial(ndimage.gaussian_filter, volume, 2))
    yield Job("scikit-image, halving a volume", partial(transform.rescale, scan, 0.5))
    yield Job("scikit-image's `rotate`", partial(transform.rotate, picture, 20))
    tilt = np.array([[0.9, 0.1, 20], [-0.05, 1, 10], [1e-4, -1e-4, 1]])
    yield Job("scikit-image's `warp`", partial(transform.warp, picture, tilt))
    elastic = Rand3DElastic((5, 8), (100, 200), 1, spatial_size=(128,) * 3)
    yield Job(
        "MONAI's `Rand3DElastic`",
        lambda: elastic.set_random_state(0)(torch.from_numpy(scan)[None]).as_tensor(),
    )
    blur = partial(v2.GaussianBlur(23, 2), as_tensor(photo(480, 640))[0])
    yield Job("torchvision's `GaussianBlur`", blur, tolerance=2e-2)


def table() -> None:
    whole.table((simpleitk, nnunet, smoothing))
