"""Fast resampling of images and volumes, by direct calls or as a patch for other libraries."""

from _gridwarp import __version__ as __version__

from . import _pickles, compat, nn
from ._export.table import decompositions
from ._loader import available_instruction_sets, build_info, set_instruction_set
from ._ops import vmap as _vmap
from ._ops.attention import deformable_attention
from ._ops.convolution import deform_conv2d
from ._ops.filtering import separable_filter
from ._ops.resizing import interpolate, resize, resize_argmax
from ._ops.sampling import affine_grid, grid_sample, splat, spline_filter, warp_affine, warp_flow
from ._patch import patch

__all__ = [
    "affine_grid",
    "available_instruction_sets",
    "build_info",
    "compat",
    "decompositions",
    "deform_conv2d",
    "deformable_attention",
    "grid_sample",
    "interpolate",
    "nn",
    "patch",
    "resize",
    "resize_argmax",
    "separable_filter",
    "set_instruction_set",
    "splat",
    "spline_filter",
    "warp_affine",
    "warp_flow",
]

_vmap.register()
_pickles.register()
