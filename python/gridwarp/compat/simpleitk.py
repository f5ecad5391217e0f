"""SimpleITK's Resample, with its signatures and results. docs/medical.md says what it takes."""

import inspect
from typing import Any

import SimpleITK as sitk

from ._itk_resampling import Resampling

__all__ = ["Resample"]

_HOW = ("transform", "interpolator")
_WHERE = ("outputOrigin", "outputSpacing", "outputDirection")
_PIXELS = ("defaultPixelValue", "outputPixelType", "useNearestNeighborExtrapolator")


def Resample(image1: Any, *arguments: Any, **keywords: Any) -> Any:
    """A new Image, each pixel of which is `image1` at `transform` of that pixel's point.

        Resample(image1, transform, interpolator, ...)
        Resample(image1, referenceImage, transform, interpolator, ...)
        Resample(image1, size, transform, interpolator, outputOrigin, outputSpacing,
                 outputDirection, ...)

    Each ends with defaultPixelValue, outputPixelType and useNearestNeighborExtrapolator. What
    SimpleITK takes and this does not raises NotImplementedError.

    Args:
        image1: a 2-D or 3-D Image of real scalars or vectors.
        referenceImage: an Image with the result's size, origin, spacing and direction. Without it
            or a `size`, they are those of `image1`.
        size: the result's. Its `outputOrigin`, `outputSpacing` and `outputDirection` default to
            zeros, ones and the identity.
        transform: a linear one, a BSplineTransform, a DisplacementFieldTransform, or a composite of
            those. By default it is the identity.
        interpolator: sitkNearestNeighbor, sitkLinear (the default), sitkLabelLinear, or
            sitkBSpline2 to sitkBSpline5.
        defaultPixelValue: what lies outside the image; by default 0.
        outputPixelType: by default the input's. An integer is clamped and truncated.
        useNearestNeighborExtrapolator: outside the image, read the nearest pixel instead.
    """
    if not isinstance(image1, sitk.Image):
        raise TypeError(f"gridwarp: image1 must be an Image, but got {type(image1).__name__}")
    keywords = {name: value for name, value in keywords.items() if value is not None}
    if not arguments or isinstance(arguments[0], sitk.Transform):
        first = "size" if "size" in keywords else "referenceImage"
        arguments = (keywords.pop(first, image1), *arguments)
    is_like = isinstance(arguments[0], sitk.Image)
    names = ("referenceImage", *_HOW, *_PIXELS) if is_like else ("size", *_HOW, *_WHERE, *_PIXELS)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    # A new filter holds the defaults, and its setters check the types.
    settings = sitk.ResampleImageFilter()
    for name, value in signature.bind_partial(*arguments, **keywords).arguments.items():
        getattr(settings, f"Set{name[0].upper()}{name[1:]}")(value)
    return Resampling(settings, image1).run()
