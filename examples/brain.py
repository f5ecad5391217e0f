"""Turns and enlarges the MNI template and a label map, with SciPy and with gridwarp."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from nilearn import datasets
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gridwarp
from pictures import parse_arguments, save_panels

arguments = parse_arguments("brain")
# The ICBM 152 template of the Montreal Neurological Institute, as nilearn bundles it.
scan = 255 * datasets.load_mni152_template().get_fdata(dtype=np.float32)
tissues = (datasets.load_mni152_gm_template(), datasets.load_mni152_wm_template())
grey, white = (tissue.get_fdata() for tissue in tissues)
labels = np.argmax([1 - grey - white, grey, white], 0).astype(np.uint8)

matrix = 0.9 * Rotation.from_euler("xz", [10, 15], degrees=True).as_matrix()
offset = (np.eye(3) - matrix) @ np.array(scan.shape) / 2
theta = torch.from_numpy(np.column_stack([matrix, offset]))[None]


def scan_by_scipy() -> Any:
    return ndimage.affine_transform(scan, matrix, offset)


def scan_by_gridwarp() -> Any:
    return gridwarp.compat.scipy.affine_transform(scan, matrix, offset)


def labels_by_scipy() -> Any:
    masks = [np.float64(labels == label) for label in range(3)]
    return np.argmax([ndimage.affine_transform(m, matrix, offset, order=1) for m in masks], 0)


def labels_by_gridwarp() -> Any:
    volume = torch.from_numpy(labels)[None, None]
    return gridwarp.warp_affine(volume, theta, mode="label", pixel_coords=True, indexing="ij")[0, 0]


def timed(call: Callable[[], Any]) -> tuple[torch.Tensor, float]:
    start = time.perf_counter()
    result = call()
    return torch.as_tensor(result), time.perf_counter() - start


panels = {}
for job, *calls in (
    ("order 3", scan_by_scipy, scan_by_gridwarp),
    ("labels", labels_by_scipy, labels_by_gridwarp),
):
    results = dict(zip(("SciPy", "gridwarp"), map(timed, calls), strict=True))
    for name, (volume, seconds) in results.items():
        print(title := f"{job}, {name}: {seconds * 1e3:.0f} ms")
        panels[title] = volume[:, :, volume.shape[2] // 2].rot90().clamp(min=0)
    difference = (results["SciPy"][0] - results["gridwarp"][0]).abs().max()
    print(f"{job}, largest difference: {difference:.2g}")
save_panels(arguments.output, panels, columns=4)
