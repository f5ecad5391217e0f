"""The integer weights of a uint8 image, as in csrc/core/byte_weights.h. All is in float64."""

import torch
from torch import Tensor

LONGEST_AXIS, WIDEST_WINDOW = 2**18, 16384


def rounded_weights(taps: Tensor, weights: Tensor, shares_edges: bool) -> Tensor:
    """With `shares_edges`, the taps that read one input are rounded as one."""
    is_last = torch.ones_like(taps, dtype=torch.bool)
    if shares_edges:
        order = torch.arange(taps.shape[1], device=taps.device)
        is_same, is_later = taps[:, :, None] == taps[:, None], order[:, None] < order
        weights = (weights[:, None] * (is_same & ~is_later)).sum(2)
        is_last = (is_same & is_later).sum(2) == 0
    scales = weights.new_tensor([2.0**shift for shift in range(23)])
    scale = (scales * (weights.max() * scales + 0.5 < 2**15)).max()
    sizes = (weights.abs() * scale + 0.5).floor() / scale * is_last
    return torch.where(weights < 0, -sizes, sizes)
