"""What the Python rules know of the primitives; csrc/ops/common/options.cpp packs options."""

from collections.abc import Sequence

_SOURCE, _GRID = 0, 0
_SUMS_BATCH = 12


def reads_grid(options: Sequence[int]) -> bool:
    return options[_SOURCE] == _GRID


def sums_batch(options: Sequence[int]) -> bool:
    return bool(options[_SUMS_BATCH])


def keeping_batch(options: Sequence[int]) -> list[int]:
    return [*options[:_SUMS_BATCH], 0, *options[_SUMS_BATCH + 1 :]]


def has_fill_per_channel(constants: Sequence[float]) -> bool:
    return len(constants) > 2


def nearest_adjoint_options(coordinate_mode: str, nearest_mode: str) -> list[int]:
    return [
        1,
        ("asymmetric", "half_pixel", "align_corners_float32").index(coordinate_mode),
        ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil").index(nearest_mode),
        1,
    ]
