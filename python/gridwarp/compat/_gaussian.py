"""The passes of SciPy's Gaussian filter, each of which stores its result in the output's dtype."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.polynomial.hermite_e import HermiteE

from .._ops.arguments import is_differentiated
from ._arrays import Data, Output, Slab, restore

# SciPy's filters mean other things by these names than its samplers do.
_SAMPLER_MODES = {"constant": "grid-constant", "wrap": "grid-wrap"}


class Smoothing(NamedTuple):
    axis: int
    sigma: Any
    order: int
    mode: str
    radius: Any

    def kernel(self, truncate: float) -> Any:
        if is_differentiated(self.sigma):
            raise NotImplementedError(
                "gridwarp: there is no gradient in sigma; use separable_filter"
            )
        sigma = self.sigma.item() if isinstance(self.sigma, torch.Tensor) else self.sigma
        radius = int(truncate * float(sigma) + 0.5) if self.radius is None else self.radius
        if not isinstance(radius, Integral) or radius < 0 or self.order < 0:
            raise ValueError(
                "gridwarp: the radius and the order must be integers of 0 or more, but got "
                f"{radius} and {self.order}"
            )
        steps = np.arange(-int(radius), int(radius) + 1)
        bell = np.exp(-0.5 / (sigma * sigma) * steps**2)
        bell /= bell.sum()
        # A derivative of the bell is the bell times a Hermite polynomial.
        return bell * HermiteE.basis(self.order)(steps / float(sigma)) / float(sigma) ** self.order


def smooth(
    data: Data, output: Output, passes: Sequence[Smoothing], cval: Any, truncate: float
) -> Any:
    if is_differentiated(cval):
        raise NotImplementedError("gridwarp: there is no derivative in cval")
    kernels = [torch.from_numpy(own.kernel(truncate)).to(data.tensor.device) for own in passes]
    dtype = torch.uint8 if output.dtype == torch.bool else output.dtype.to_real()
    cvals = (np.real(cval), np.imag(cval)) if output.is_complex else (cval,)
    results = []
    for number, (part, fill) in enumerate(zip(data.native().parts(), cvals, strict=True)):
        image, memory = part.tensor[None, None], output.memory()
        flips = part.flips(range(part.tensor.dim()))
        for own, kernel in zip(passes, kernels, strict=True):
            image = torch.ops.gridwarp._scipy_correlate(
                image, kernel, own.order % 2 == 1, own.axis + 2,
                _SAMPLER_MODES.get(own.mode, own.mode), float(fill), dtype, flips, memory,
            )  # fmt: skip
            memory, flips = image if data.is_array else None, 0
        result = image[0, 0] if passes else restore(part.tensor, part.flipped).clone()
        stored = result.to(torch.bool if output.dtype == torch.bool else dtype)
        results += output.store(stored, Slab(0, 0, output.shape), number)
    return output.deliver(results)
