"""What the Python rules know of the primitives. Only the glue knows how options are packed."""

from collections.abc import Sequence

from .._loader import _C

reads_grid, sums_batch, keeping_batch = _C.reads_grid, _C.sums_batch, _C.keeping_batch

# By coordinate mode and nearest mode. They are packed ahead, as torch.compile cannot call the glue.
NEAREST_ADJOINTS = {
    (coordinate_mode, nearest_mode): _C.nearest_adjoint(coordinate_mode, nearest_mode)
    for coordinate_mode in ("asymmetric", "half_pixel", "align_corners_float32")
    for nearest_mode in ("floor", "round_prefer_ceil")
}


def has_fill_per_channel(constants: Sequence[float]) -> bool:
    return len(constants) > 2
