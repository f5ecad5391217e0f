"""The MNI template with labels, and what nnU-Net and TorchIO do with such a case."""

import json
from functools import cache

import numpy as np
import SimpleITK as sitk
import torch
import torchio
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from nilearn import datasets
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from scipy import ndimage

CLASSES = 14
DATASET = {
    "channel_names": {"0": "T1"},
    "labels": {"background": 0} | {f"region {k}": k for k in range(1, CLASSES)},
    "file_ending": ".nii.gz",
}


@cache
def brain(resolution=1):
    """The scan in float32, and uint8 labels: its smoothed grey levels, in each half of the head."""
    scan = 255 * datasets.load_mni152_template(resolution).get_fdata(dtype=np.float32).T.copy()
    levels = np.digitize(ndimage.uniform_filter(scan, 5), [5, 60, 130, 160, 185, 205, 220])
    is_left = np.arange(scan.shape[2]) < scan.shape[2] / 2
    return scan, (levels + 6 * (is_left & (levels > 1))).astype(np.uint8)


def write_nifti(array, spacing, path):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing[::-1])
    sitk.WriteImage(image, path)


def nnunet_plans(spacing):
    """Its managers of the plans and of one configuration, with the planner's usual choices."""
    configuration = {
        "spacing": list(spacing),
        "patch_size": [64, 64, 64],
        "normalization_schemes": ["ZScoreNormalization"],
        "use_mask_for_norm": [False],
        "architecture": {},
    }
    for name, is_seg, order in (("data", False, 3), ("seg", True, 1), ("probabilities", False, 1)):
        options = {"is_seg": is_seg, "order": order, "order_z": 0, "force_separate_z": None}
        configuration[f"resampling_fn_{name}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{name}_kwargs"] = options
    plans = PlansManager(
        {
            "configurations": {"3d": configuration},
            "transpose_forward": [0, 1, 2],
            "transpose_backward": [0, 1, 2],
            "image_reader_writer": "SimpleITKIO",
            "label_manager": "LabelManager",
            "foreground_intensity_properties_per_channel": {"0": {}},
        }
    )
    return plans, plans.get_configuration("3d")


def logits_of(labels, shape):
    """In half precision, as nnU-Net's predictor gives them."""
    small = torch.from_numpy(labels[::3, ::3, ::3]).long()
    scores = 8 * torch.nn.functional.one_hot(small, CLASSES).movedim(-1, 0) + torch.randn(
        CLASSES, *small.shape
    )
    return torch.nn.functional.interpolate(scores[None].contiguous(), shape, mode="trilinear")[
        0
    ].half()


def nnunet_augmentation(scan, labels, patch_size, seed=0, **options):
    """The turn and the scaling of its trainer, which here always happen."""
    usual = {"p_rotation": 1, "rotation": (-0.52, 0.52), "p_scaling": 1, "scaling": (0.7, 1.4)}
    transform = SpatialTransform(patch_size, 0, False, **usual | options)
    image, segmentation = (torch.from_numpy(array)[None] for array in (scan, labels.astype("i2")))

    def augment():
        np.random.seed(seed)
        torch.manual_seed(seed)
        return tuple(transform(image=image, segmentation=segmentation).values())

    return augment


def torchio_pipeline(scan, labels, spacing, **options):
    subject = torchio.Subject(
        scan=torchio.ScalarImage(tensor=scan[None]), labels=torchio.LabelMap(tensor=labels[None])
    )
    steps = (
        torchio.Resample(spacing),
        torchio.RandomAffine(),
        torchio.RandomElasticDeformation(**options),
    )

    def run():
        torch.manual_seed(0)
        result = torchio.Compose(steps)(subject)
        return result.scan.data, result.labels.data

    return run


def write_nnunet_dataset(raw, step, repeats=1):
    """Cases of three spacings, one with thick slices, as nnU-Net's data set 1."""
    folder = raw / "Dataset001_Brains"
    for name in ("imagesTr", "labelsTr"):
        (folder / name).mkdir(parents=True)
    spacings = [(1, 1, 1), (1.1, 0.85, 0.95), (4, 1.05, 1.05)] * repeats
    for number, spacing in enumerate(spacings):
        scan, labels = (array[:: int(spacing[0])] for array in brain(step))
        stepped = [step * length for length in spacing]
        write_nifti(scan, stepped, folder / "imagesTr" / f"case{number}_0000.nii.gz")
        write_nifti(labels, stepped, folder / "labelsTr" / f"case{number}.nii.gz")
    (folder / "dataset.json").write_text(json.dumps(DATASET | {"numTraining": len(spacings)}))
