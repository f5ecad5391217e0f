"""What a ResampleImageFilter computes, from our sampler."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from ._arrays import as_data
from ._itk_geometry import Geometry, new_tensor

_MODES = {
    sitk.sitkNearestNeighbor: "nearest",
    sitk.sitkLinear: "linear",
    sitk.sitkLabelLinear: "label",
    **{getattr(sitk, f"sitkBSpline{order}"): f"bspline{order}" for order in range(2, 6)},
}
_NUMBERS = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
# For each pixel type, whether it is a vector, and its dtype.
_PIXELS = {
    getattr(sitk, f"sitk{kind}{number}"): (kind == "Vector", np.dtype(number.lower()))
    for kind in ("", "Vector")
    for number in (*_NUMBERS, "Float32", "Float64")
}


def _sample(
    coords: Tensor, size: Sequence[int] | None, result: Tensor, source: Tensor, mode: str,
    fill: float = 0, extent: str = "edges",
) -> Tensor:  # fmt: skip
    """Both tensors are (*spatial, components)."""
    padding = "reflection" if mode.startswith("bspline") else "border"
    torch.ops.gridwarp._sample_like(
        result, "itk", source.movedim(-1, 0)[None], coords, size, mode, padding, True, extent,
        fill, True,
    )  # fmt: skip
    return result


def _cast(source: Tensor, dtype: Any) -> Tensor:
    """An integer is clamped and truncated."""
    if dtype.kind == "f" or source.numpy().dtype == dtype:
        return torch.from_numpy(source.numpy().astype(dtype, copy=False))
    rank, result = source.dim() - 1, new_tensor(*source.shape, dtype=dtype)
    identity = torch.from_numpy(np.eye(rank, rank + 1)[None])
    return _sample(identity, source.shape[:-1], result, source, "linear")


def _prepared(source: Tensor, mode: str, dtype: Any) -> Tensor:
    """What the sampler reads."""
    if mode == "nearest":
        return _cast(source, dtype)
    if mode == "label" and source.is_floating_point():
        labels = source.to(torch.int32)
        if not torch.equal(labels.to(source.dtype), source):
            raise NotImplementedError("gridwarp: sitkLabelLinear takes only whole 32-bit labels")
        return labels
    if not mode.startswith("bspline"):
        return source
    planes = source.movedim(-1, 0)
    coefficients: Tensor = torch.ops.gridwarp._scipy_separable(
        planes[None], planes.shape[1:], [], int(mode[-1]), "mirror", 0, 0, True, torch.float64, 0
    )
    return coefficients[0].movedim(0, -1)


def pixels_of(image: Any) -> Tensor:
    """A view of shape (*spatial, components)."""
    array = sitk.GetArrayViewFromImage(image)
    return as_data(array).tensor.view(*image.GetSize()[::-1], -1)


class Resampling:
    """Making one refuses what is not supported, and allocates nothing large."""

    def __init__(self, settings: Any, image: Any) -> None:
        self.image, rank = image, image.GetDimension()
        if (interpolator := settings.GetInterpolator()) not in _MODES:
            names = [name for name, value in vars(sitk).items() if value == interpolator]
            raise NotImplementedError(
                f"gridwarp: the interpolator {interpolator} ({' or '.join(names)}) is not "
                "supported: only sitkNearestNeighbor, sitkLinear, sitkLabelLinear and sitkBSpline2 "
                "to sitkBSpline5 are"
            )
        self.mode, self._extrapolates = (
            _MODES[interpolator],
            settings.GetUseNearestNeighborExtrapolator(),
        )
        self._choose_pixels(settings.GetOutputPixelType(), settings.GetDefaultPixelValue())
        size = settings.GetSize()[:rank]
        if rank > 3 or 0 in size + image.GetSize():
            raise NotImplementedError(
                "gridwarp: Resample takes 2-D and 3-D images that have pixels, but got the sizes "
                f"{image.GetSize()} and {size}"
            )
        transform = settings.GetTransform()
        if transform.GetTransformEnum() == sitk.sitkIdentity:
            transform = sitk.Transform(rank, sitk.sitkIdentity)
        if transform.GetDimension() != rank or len(size) != rank:
            raise RuntimeError(
                f"gridwarp: the image has {rank} axes, but the transform has "
                f"{transform.GetDimension()} and the size {len(size)}"
            )
        self._frame = sitk.Image([1] * rank, sitk.sitkUInt8)
        self._frame.SetOrigin(settings.GetOutputOrigin()[:rank])
        self._frame.SetSpacing(settings.GetOutputSpacing()[:rank])
        self._frame.SetDirection(settings.GetOutputDirection() or self._frame.GetDirection())
        strictest = "nearest" if self._extrapolates and self.mode != "label" else self.mode
        self.geometry = Geometry(image, self._frame, size, transform, strictest)

    def _choose_pixels(self, wanted: int, default: float) -> None:
        own = self.image.GetPixelID()
        self._pixel = own if wanted == sitk.sitkUnknown else wanted
        if not {own, self._pixel} <= _PIXELS.keys() or _PIXELS[own][0] != _PIXELS[self._pixel][0]:
            before, after = map(sitk.GetPixelIDValueAsString, (own, self._pixel))
            raise NotImplementedError(f"gridwarp: Resample does not take {before} to {after}")
        self._dtype, self._default = _PIXELS[self._pixel][1], default
        if self._dtype.kind != "f":
            limits = np.iinfo(self._dtype)
            if not limits.min - 1 < default < limits.max + 1:
                raise NotImplementedError(
                    f"gridwarp: {self._dtype} cannot hold the default pixel value {default}"
                )
            self._default = math.trunc(default)

    def run(self) -> Any:
        source, mode, dtype = pixels_of(self.image), self.mode, self._dtype
        prepared = _prepared(source, mode, dtype)
        extrapolated = _cast(source, dtype) if self._extrapolates else None
        components = source.shape[-1] if _PIXELS[self._pixel][0] else 0
        result = sitk.Image(self.geometry.size, self._pixel, components)
        for name in ("Origin", "Spacing", "Direction"):
            getattr(result, f"Set{name}")(getattr(self._frame, f"Get{name}")())
        pixels = pixels_of(result)
        # A vote gives the dtype that it reads, which may not hold the default.
        is_staged = mode == "label" and prepared.dtype != pixels.dtype
        for slab, coords, size in self.geometry.pieces():
            part, sample = pixels[slab], partial(_sample, coords, size)
            if is_staged:
                votes = sample(torch.empty_like(part, dtype=prepared.dtype), prepared, mode)
                part.copy_(_cast(votes, dtype))
            else:
                sample(part, prepared, mode, self._default)
            if is_staged or extrapolated is not None:
                zeros = torch.from_numpy(np.zeros(1, np.uint8)).expand(*source.shape[:-1], 1)
                is_outside = sample(
                    new_tensor(*part.shape[:-1], 1, dtype="u1"), zeros, "nearest", 1
                )
                outside: Any = dtype.type(self._default)
                if extrapolated is not None:
                    outside = sample(
                        torch.empty_like(part), extrapolated, "nearest", 0, "all"
                    ).numpy()
                np.copyto(part.numpy(), outside, where=is_outside.numpy().view(bool))
        return result
