"""How far apart two results are."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_VALUES_AT_ONCE = 1 << 20


class Difference(NamedTuple):
    largest: float = 0.0  # for floats, over the largest expected value
    share: float = 0.0  # of the values that differ by more than rounding

    def worst_with(self, other: "Difference") -> "Difference":
        return Difference(*map(max, self, other))


TOTAL = Difference(1.0, 1.0)


def as_tensors(result: Any) -> list[Tensor | None]:
    """An array is copied, as a later call may write to the same `output`."""
    if isinstance(result, (tuple, list)):
        return [tensor for part in result for tensor in as_tensors(part)]
    if result is None or isinstance(result, Tensor):
        return [result]
    if hasattr(result, "GetPixelID"):
        result = sys.modules["SimpleITK"].GetArrayViewFromImage(result)
    return [torch.from_numpy(sys.modules["numpy"].array(result, result.dtype.name, order="C"))]


def _between(actual: Tensor, expected: Tensor) -> Difference:
    if actual.shape != expected.shape:
        return TOTAL
    is_float = actual.is_floating_point() or actual.is_complex()
    wide = torch.complex128 if actual.is_complex() else torch.float64
    parts = [t.detach().flatten().split(_VALUES_AT_ONCE) for t in (actual, expected)]
    if expected.numel() == 0:
        return Difference()
    scale = 1.0
    if is_float:
        scale = max(part.abs().nan_to_num(0, 0).max().item() for part in parts[1]) or 1.0
    # A position's rounding grows with its axis, so half of the digits are allowed for.
    rounding = torch.finfo(actual.dtype).eps ** 0.5 if is_float else 0
    largest, beyond = 0.0, 0
    for pair in zip(*parts, strict=True):
        ours, theirs = (part.to("cpu", wide) for part in pair)
        is_same = (ours == theirs) | (ours.isnan() & theirs.isnan())
        gaps = ((ours - theirs).abs() / scale).nan_to_num(1, 1).masked_fill(is_same, 0)
        largest, beyond = max(largest, gaps.max().item()), beyond + int((gaps > rounding).sum())
    return Difference(largest, beyond / expected.numel())


def difference(actual: Sequence[Tensor | None], expected: Sequence[Tensor | None]) -> Difference:
    """None stands for a gradient that is not wanted, or that is zero."""
    worst = Difference()
    with torch._C.DisableTorchFunction():
        for ours, theirs in zip(actual, expected, strict=True):
            if ours is not None and theirs is not None:
                worst = worst.worst_with(_between(ours, theirs))
    return worst
