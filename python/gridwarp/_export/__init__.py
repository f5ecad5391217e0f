"""The functions in torch's own operators, for ONNX and for gridwarp.decompositions()."""

from .common import refuse
from .resizing import interpolate, resize, resize_argmax
from .sampling import affine_grid, deformable_attention, grid_sample, warp_affine, warp_flow

__all__ = [
    "affine_grid",
    "deformable_attention",
    "grid_sample",
    "interpolate",
    "refuse",
    "resize",
    "resize_argmax",
    "warp_affine",
    "warp_flow",
]
