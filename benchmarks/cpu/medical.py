"""Splines and labels on a volume, against the libraries that medical pipelines use."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import interpol
import numpy as np
import SimpleITK as sitk
import torch
import torch.nn.functional as F
from batchgenerators.augmentations.utils import resize_segmentation
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gridwarp
from benchmarks.cpu.limits import scratch_megabytes
from benchmarks.measure import (
    Call,
    Table,
    as_tuple,
    check,
    interleave,
    interleave_slow,
    speedup,
    with_backward,
)
from gridwarp.compat import scipy as ours

SHAPE = (160, 192, 224)
ENLARGED = [round(1.4 * length) for length in SHAPE]
# A turn about the centre, which takes 15% of the points outside.
MATRIX = Rotation.from_euler("xyz", [10, 7, -12], degrees=True).as_matrix()
OFFSET = (np.eye(3) - MATRIX) @ (np.array(SHAPE) / 2)
THETA = torch.from_numpy(np.column_stack([MATRIX, OFFSET]))[None]
PIXELS: dict[str, Any] = {"pixel_coords": True, "indexing": "ij"}


class Job(NamedTuple):
    name: str
    against: str
    theirs: Call
    gridwarp: Call


def smooth_noise(channels: int) -> torch.Tensor:
    return gridwarp.resize(torch.randn(1, channels, 10, 12, 14), SHAPE, "bicubic", "half_pixel")


def scipy_jobs(volume: np.ndarray, coordinates: np.ndarray) -> Iterator[Job]:
    def job(function: str, image: np.ndarray, *arguments: Any, order: int) -> Job:
        calls = (
            partial(getattr(m, function), image, *arguments, order=order) for m in (ndimage, ours)
        )
        return Job(f"`{function}`, order {order}, {image.dtype}", "SciPy", *calls)

    for image in (volume, volume.astype(np.float64), volume.astype(np.int16)):
        yield job("zoom", image, 1.4, order=3)
        for order in (3, 1, 5) if image is volume else (3,):
            yield job("affine_transform", image, MATRIX, OFFSET, order=order)
            yield job("map_coordinates", image, coordinates, order=order)


def itk_job(volume: np.ndarray) -> Job:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(torch.get_num_threads())
    image, tensor = sitk.GetImageFromArray(volume), torch.from_numpy(volume)[None, None]
    transform = sitk.AffineTransform(MATRIX[::-1, ::-1].ravel(), OFFSET[::-1])
    return Job(
        "affine, cubic B-spline",
        "SimpleITK",
        lambda: sitk.GetArrayFromImage(sitk.Resample(image, transform, sitk.sitkBSpline)),
        lambda: gridwarp.warp_affine(
            tensor, THETA, None, "bspline3", "reflection", True, extent="edges", **PIXELS
        )[0, 0],
    )


def gradients_job(volume: np.ndarray, coordinates: np.ndarray) -> Job:
    image = torch.from_numpy(volume)[None, None]
    grid = torch.from_numpy(coordinates).float().movedim(0, -1)[None].contiguous()
    functions = (
        partial(
            interpol.grid_pull, interpolation=3, bound="dct2", extrapolate=True, prefilter=True
        ),
        partial(gridwarp.grid_sample, mode="bspline3", padding_mode="reflection", **PIXELS),
    )
    grad = torch.randn_like(image)
    calls = (with_backward(function, (image, grid), grad) for function in functions)
    return Job("order 3 with both gradients", "torch-interpol", *calls)


def label_jobs() -> Iterator[Job]:
    logits = smooth_noise(25)
    labels = logits.argmax(1, keepdim=True).to(torch.uint8)
    yield Job(
        "resize of 25 labels by 1.4",
        "`resize_segmentation`",
        partial(resize_segmentation, labels[0, 0].numpy(), ENLARGED, 1),
        lambda: gridwarp.resize(labels, ENLARGED, "label", "half_pixel")[0, 0],
    )
    size = [length * 3 // 2 for length in SHAPE]
    yield Job(
        "`resize_argmax`, 25 classes, by 1.5",
        "`F.interpolate(...).argmax(1)`",
        lambda: F.interpolate(logits, size, mode="trilinear").argmax(1),
        partial(gridwarp.resize_argmax, logits, size),
    )


def jobs(volume: np.ndarray) -> Iterator[Job]:
    coordinates = np.tensordot(MATRIX, np.indices(SHAPE), 1) + OFFSET[:, None, None, None]
    yield from scipy_jobs(volume, coordinates)
    yield itk_job(volume)
    yield gradients_job(volume, coordinates)
    yield from label_jobs()


def against_others(volume: np.ndarray) -> None:
    table = Table("Medical volumes", "job", "against", "theirs", "gridwarp", "speed-up", "extra MB")
    for job in jobs(volume):
        results = as_tuple(job.gridwarp())
        for actual, expected in zip(results, as_tuple(job.theirs()), strict=True):
            check(job.name, torch.as_tensor(actual), torch.as_tensor(expected))
        del results, actual, expected
        times = interleave_slow({"theirs": job.theirs, "gridwarp": job.gridwarp})
        megabytes = scratch_megabytes(job.gridwarp)
        table.add(job.name, job.against, *times.values(), speedup(times, "theirs"), megabytes)


def memory_orders() -> None:
    table = Table("Memory order", "volume", "mode", "C", "Fortran", "Fortran's time over C's")
    for shape, dtype in (((197, 233, 189), torch.int16), ((256, 256, 256), torch.float32)):
        volume = torch.randint(1000, (1, 1, *shape)).to(dtype)
        orders = {"C": volume, "F": torch.from_numpy(np.asfortranarray(volume.numpy()))}
        for mode in ("nearest", "linear", "cubic", "bspline3"):
            warp = partial(gridwarp.warp_affine, theta=THETA.float(), mode=mode, **PIXELS)
            if not torch.equal(warp(orders["C"]), warp(orders["F"])):
                raise SystemExit(f"{mode}: the memory order changes the result")
            times = interleave({name: partial(warp, image) for name, image in orders.items()})
            name = f"{str(dtype).removeprefix('torch.')} {'×'.join(map(str, shape))}"
            table.add(name, mode, *times.values(), times["F"].seconds / times["C"].seconds)


def tables() -> None:
    torch.manual_seed(0)
    against_others((300 * smooth_noise(1) + 30 * torch.randn(SHAPE))[0, 0].numpy())
    memory_orders()
