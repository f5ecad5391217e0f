"""Modules that hold the options of the functions of the same names."""

from typing import Any, Optional

import torch
from torch import Tensor

from ._ops.arguments import Fill, Padding, check_flag, checked_options, checked_size
from ._ops.sampling import grid_sample, warp_affine, warp_flow

__all__ = ["GridSample", "WarpAffine", "WarpFlow"]


class _Sampler(torch.nn.Module):
    def __init__(
        self,
        mode: str = "bilinear",
        padding_mode: Padding = "zeros",
        align_corners: Optional[bool] = None,
        pixel_coords: bool = False,
        indexing: str = "xy",
        fill: Fill = 0.0,
        cubic_coeff_a: float = -0.75,
        channels_last: bool = False,
        prefilter: bool = True,
        nearest_mode: str = "round_half_even",
        extent: str = "all",
    ) -> None:
        super().__init__()
        options = checked_options(
            mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a,
            channels_last, prefilter, nearest_mode, extent,
        )  # fmt: skip
        # TorchScript needs each attribute to have its plain type.
        self.mode = mode
        self.padding_mode = options.padding_mode
        self.align_corners = bool(align_corners)
        self.pixel_coords = bool(pixel_coords)
        self.indexing = indexing
        self.fill = options.fill
        self.cubic_coeff_a = float(cubic_coeff_a)
        self.channels_last = bool(channels_last)
        self.prefilter = bool(prefilter)
        self.nearest_mode = nearest_mode
        self.extent = extent

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A module pickled by an earlier release lacks the later options.
        super().__setstate__({**vars(_Sampler()), **state})

    def extra_repr(self) -> str:
        options = {k: v for k, v in vars(self).items() if k[0] != "_" and k != "training"}
        return ", ".join(f"{name}={value!r}" for name, value in options.items())


class GridSample(_Sampler):
    """Is called with the `input` and `grid` of gridwarp.grid_sample.

    Args:
        mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a,
            channels_last, prefilter, nearest_mode, extent: as in that function.
    """

    def forward(self, input: Tensor, grid: Tensor) -> Tensor:
        return grid_sample(
            input, grid, self.mode, self.padding_mode, self.align_corners, self.pixel_coords,
            self.indexing, self.fill, self.cubic_coeff_a, self.channels_last,
            self.prefilter, self.nearest_mode, self.extent,
        )  # fmt: skip


class WarpAffine(_Sampler):
    """Is called with the `input` and `theta` of gridwarp.warp_affine.

    Args:
        size, mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a,
            channels_last, prefilter, nearest_mode, extent, antialias: as in that function.
    """

    size: Optional[list[int]]

    def __init__(
        self,
        size: Optional[list[int]] = None,
        mode: str = "bilinear",
        padding_mode: Padding = "zeros",
        align_corners: Optional[bool] = None,
        pixel_coords: bool = False,
        indexing: str = "xy",
        fill: Fill = 0.0,
        cubic_coeff_a: float = -0.75,
        channels_last: bool = False,
        prefilter: bool = True,
        nearest_mode: str = "round_half_even",
        extent: str = "all",
        antialias: bool = False,
    ) -> None:
        super().__init__(
            mode, padding_mode, align_corners, pixel_coords, indexing, fill, cubic_coeff_a,
            channels_last, prefilter, nearest_mode, extent,
        )  # fmt: skip
        self.size = None if size is None else [int(length) for length in checked_size(size)]
        check_flag("antialias", antialias)
        self.antialias = bool(antialias)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"antialias": False, **state})

    def forward(self, input: Tensor, theta: Tensor) -> Tensor:
        return warp_affine(
            input, theta, self.size, self.mode, self.padding_mode, self.align_corners,
            self.pixel_coords, self.indexing, self.fill, self.cubic_coeff_a, self.channels_last,
            self.prefilter, self.nearest_mode, self.extent, self.antialias,
        )  # fmt: skip


class WarpFlow(_Sampler):
    """Is called with the `input` and `flow` of gridwarp.warp_flow.

    Args:
        mode, padding_mode, align_corners, indexing, fill, cubic_coeff_a, channels_last, prefilter,
            nearest_mode, extent: as in that function.
    """

    def __init__(
        self,
        mode: str = "bilinear",
        padding_mode: Padding = "zeros",
        align_corners: Optional[bool] = None,
        indexing: str = "xy",
        fill: Fill = 0.0,
        cubic_coeff_a: float = -0.75,
        channels_last: bool = False,
        prefilter: bool = True,
        nearest_mode: str = "round_half_even",
        extent: str = "all",
    ) -> None:
        super().__init__(
            mode, padding_mode, align_corners, True, indexing, fill, cubic_coeff_a, channels_last,
            prefilter, nearest_mode, extent,
        )  # fmt: skip

    def forward(self, input: Tensor, flow: Tensor) -> Tensor:
        return warp_flow(
            input, flow, self.mode, self.padding_mode, self.align_corners, self.indexing,
            self.fill, self.cubic_coeff_a, self.channels_last,
            self.prefilter, self.nearest_mode, self.extent,
        )  # fmt: skip
