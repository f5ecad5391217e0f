"""Seeded calls of deform_conv2d, and a reference that reads one tap at a time."""

import itertools
import math
import random

import torch

from tests.support import reference
from tests.support.cases import LAYOUTS, in_layout

TENSORS = ["input", "offset", "weight", "bias", "mask"]


def random_convolution(seed, ranks=(1, 2, 2, 3), dtype=torch.float64):
    """The keywords of a call. Offsets are zero, whole, small or far outside."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank, batch = rng.choice(ranks), rng.randint(1, 3)
    kernel, stride, dilation = ([rng.randint(1, 3) for _ in range(rank)] for _ in range(3))
    padding = [rng.randint(0, 2) for _ in range(rank)]
    spans = [d * (k - 1) + 1 - 2 * p for d, k, p in zip(dilation, kernel, padding, strict=True)]
    spatial = [max(span, 1) + rng.randint(0, 12 // rank) for span in spans]
    size = [(n - span) // s + 1 for n, span, s in zip(spatial, spans, stride, strict=True)]
    groups, offset_groups = rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2, 3])
    channels = math.lcm(groups, offset_groups) * rng.choice([1, 2, 9])
    outputs, taps = groups * rng.randint(1, 3), offset_groups * math.prod(kernel)
    shapes = [
        (batch, channels, *spatial),
        (batch, taps * rank, *size),
        (outputs, channels // groups, *kernel),
        (outputs,),
        (batch, taps, *size),
    ]
    call = {n: torch.randn(shape, dtype=dtype) for n, shape in zip(TENSORS, shapes, strict=True)}
    offset = call["offset"]
    call["offset"] = rng.choice([0 * offset, offset.round(), offset, 2 * offset, offset**9])
    call |= {name: None for name in TENSORS[3:] if rng.random() < 0.4}
    call |= {name: in_layout(call[name], rng.choice(LAYOUTS)) for name in TENSORS[:3]}
    return call | {"stride": stride, "padding": padding, "dilation": dilation}


def deform_conv2d(input, offset, weight, bias, stride, padding, dilation, mask):
    rank, kernel, size = input.dim() - 2, weight.shape[2:], offset.shape[2:]
    offset = offset.unflatten(1, (-1, math.prod(kernel), rank)).movedim(3, -1)
    factors = torch.ones(offset.shape[:-1]) if mask is None else mask.reshape(offset.shape[:-1])
    outputs = torch.stack(torch.meshgrid([torch.arange(n) for n in size], indexing="ij"), -1)
    corners = outputs * torch.tensor(stride) - torch.tensor(padding)
    result = 0 if bias is None else bias.view(-1, *[1] * rank)
    for k, tap in enumerate(itertools.product(*map(range, kernel))):
        points = corners + torch.tensor(tap) * torch.tensor(dilation) + offset[:, :, k]
        read = [
            reference.grid_sample(part, points[:, g], pixel_coords=True, indexing="ij")
            * factors[:, g, k, None]
            for g, part in enumerate(input.chunk(offset.shape[1], 1))
        ]
        read = torch.cat(read, 1).unflatten(1, (-1, weight.shape[1]))
        matrices = weight[(..., *tap)].unflatten(0, (read.shape[1], -1))
        result = result + torch.einsum("goc,ngc...->ngo...", matrices, read).flatten(1, 2)
    return result


def result_and_gradients(function, call):
    leaves = {n: call[n].detach().requires_grad_() for n in TENSORS if call.get(n) is not None}
    result = function(**call | leaves)
    grad = torch.arange(result.numel(), device=result.device).view(result.shape).cos()
    return [result, *torch.autograd.grad(result, list(leaves.values()), grad.to(result.dtype))]
