"""Resamples a NIfTI scan and its labels onto the grid of another file, and writes them."""

from pathlib import Path

import nibabel
import numpy as np
import torch
from nilearn import datasets
from scipy.spatial.transform import Rotation

import gridwarp
from pictures import parse_arguments, save_panels


def resample_file(source: Path, like: Path, result: Path, mode: str) -> None:
    image, frame = nibabel.load(source), nibabel.load(like)
    # An affine maps voxels to millimetres, so this maps the result's voxels to the source's.
    theta = torch.from_numpy(np.linalg.solve(image.affine, frame.affine)[None, :3])
    volume = torch.from_numpy(np.asanyarray(image.dataobj))[None, None]
    resampled = gridwarp.warp_affine(
        volume, theta, frame.shape, mode, "border", pixel_coords=True, indexing="ij", extent="edges"
    )
    nibabel.Nifti1Image(resampled[0, 0].numpy(), frame.affine).to_filename(result)


arguments = parse_arguments("nifti")
folder = arguments.output.parent
folder.mkdir(parents=True, exist_ok=True)

# The inputs are made from the ICBM 152 template of the Montreal Neurological Institute.
template = datasets.load_mni152_template(2)
grey, white = (
    load(2).get_fdata()
    for load in (datasets.load_mni152_gm_template, datasets.load_mni152_wm_template)
)
tilted = np.eye(4)
tilted[:3, :3] = Rotation.from_euler("z", 20, degrees=True).as_matrix() * [1.2, 1.2, 4]
tilted[:3, 3] = -50, -140, -60
for name, array, affine in (
    ("scan", template.get_fdata(dtype=np.float32), template.affine),
    ("labels", np.argmax([1 - grey - white, grey, white], 0).astype(np.uint8), template.affine),
    ("other", np.zeros((160, 185, 37), np.uint8), tilted),
):
    nibabel.Nifti1Image(array, affine).to_filename(folder / f"{name}.nii.gz")

panels = {}
for name, mode in (("scan", "bspline3"), ("labels", "label")):
    paths = folder / f"{name}.nii.gz", folder / f"{name}_on_other.nii.gz"
    resample_file(paths[0], folder / "other.nii.gz", paths[1], mode)
    for title, path in zip((name, f"{name} on the other grid"), paths, strict=True):
        volume = torch.from_numpy(nibabel.load(path).get_fdata())
        print(f"{path}: {tuple(volume.shape)}")
        panels[title] = volume[:, :, volume.shape[2] // 2].rot90().clamp(min=0)
save_panels(arguments.output, panels, columns=4)
