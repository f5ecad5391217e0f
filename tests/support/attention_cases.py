"""Seeded random calls of deformable_attention, and their check against the reference."""

import math
import random
from dataclasses import dataclass

import torch

from tests.support import reference
from tests.support.cases import FLOATS, HOSTILE, LAYOUTS, assert_matches, in_layout, to_device


@dataclass
class AttentionCase:
    value: torch.Tensor
    shapes: list
    locations: torch.Tensor  # with one axis for all points
    weights: torch.Tensor
    points: list
    grad: torch.Tensor
    wanted: tuple = (True, True, True)

    def __repr__(self):
        tensors = [(*t.shape, t.stride(), t.dtype) for t in (*self.tensors, self.grad)]
        return f"AttentionCase({tensors}, {self.shapes}, {self.points}, wanted={self.wanted})"

    @property
    def tensors(self):
        return self.value, self.locations, self.weights

    @property
    def precision(self):
        in_double = torch.float64 in (self.value.dtype, self.locations.dtype)
        return torch.float64 if in_double or max(map(max, self.shapes)) > 2**21 else torch.float32

    def run(self, function, device="cpu"):
        """The result and the wanted gradients."""
        leaves = [
            to_device(tensor, device).requires_grad_(is_wanted)
            for tensor, is_wanted in zip(self.tensors, self.wanted, strict=True)
        ]
        output = function(leaves[0], self.shapes, *leaves[1:], self.points)
        wanted = [leaf for leaf in leaves if leaf.requires_grad]
        return [output, *torch.autograd.grad(output, wanted, to_device(self.grad, device))]

    def expected(self):
        value, weights, grad = (t.double() for t in (self.value, self.weights, self.grad))
        locations = self.locations.to(self.precision)
        wide = AttentionCase(value, self.shapes, locations, weights, self.points, grad, self.wanted)
        return wide.run(reference.deformable_attention)

    def check(self, results):
        sources = [self.value, *(t for t, w in zip(self.tensors, self.wanted, strict=True) if w)]
        # Roundings add up like a random walk over the terms of one sum.
        queries, channels = self.grad.shape[1], self.value.shape[3]
        terms = [sum(self.points), queries * max(self.points), channels, channels]
        counts = [count for count, w in zip(terms, (True, *self.wanted), strict=True) if w]
        for actual, expected, source, count in zip(
            results, self.expected(), sources, counts, strict=True
        ):
            assert actual.dtype == source.dtype
            precision = self.precision if actual.dtype == torch.float64 else torch.float32
            assert_matches(actual, expected, precision, slack=16 + 2 * math.sqrt(count))


def attention_case(shapes, points, batch=2, queries=5, heads=2, channels=8, dtype=torch.float32):
    """Its locations reach a little past each edge."""
    point_shape = (batch, queries, heads, sum(points))
    location_type = torch.float64 if dtype == torch.float64 else torch.float32
    return AttentionCase(
        torch.randn(batch, sum(map(math.prod, shapes)), heads, channels, dtype=dtype),
        shapes,
        1.4 * torch.rand(*point_shape, len(shapes[0]), dtype=location_type) - 0.2,
        torch.randn(point_shape, dtype=dtype),
        points,
        torch.randn(batch, queries, heads * channels, dtype=dtype),
    )


def random_attention(
    seed, budget=400_000, dtypes=FLOATS, ranks=(2, 2, 3), widths=None, layouts=LAYOUTS
):
    """`budget` limits the products of taps and channels. The dtypes suit a bare back end."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rank, dtype = rng.choice(ranks), rng.choice(dtypes)
    longest = rng.choice([3, 9, 30] if rank == 2 else [2, 7])
    shapes = [
        [rng.randint(1, longest) for _ in range(rank)] for _ in range(rng.choice([1, 2, 4, 5]))
    ]
    points = [rng.choice([1, 2, 3, 4, 4, 4, 0, 21]) for _ in shapes]
    points[rng.randrange(len(shapes))] += sum(points) == 0
    batch, heads = rng.choice([1, 1, 2, 3]), rng.choice([1, 2, 3, 8])
    channels = rng.choice(widths or [1, 2, 3, 8, 12, 16, 32, 32, 59, 64, 300])
    most_queries = max(1, budget // (batch * heads * channels * sum(points) * 2**rank))
    queries = min(most_queries, rng.choice([1, 3, 16, 37, 300]))
    case = attention_case(shapes, points, batch, queries, heads, channels, dtype)

    locations = case.locations
    if rng.random() < 0.5:
        # On the centres and the edges of pixels, where the level's lengths are powers of two.
        locations = torch.where(
            torch.rand(locations.shape) < 0.3, (16 * locations).round() / 16, locations
        )
    if rng.random() < 0.4:
        hostile = torch.tensor(HOSTILE)[torch.randint(len(HOSTILE), locations.shape)]
        locations = torch.where(torch.rand(locations.shape) < 0.1, hostile, locations)
    case.locations = locations.to(
        rng.choice([locations.dtype, locations.dtype, dtype, torch.float32])
    )
    case.weights = case.weights.to(rng.choice([dtype, dtype, *FLOATS]))
    for name in ("value", "locations", "weights", "grad"):
        if rng.random() < 0.4:
            setattr(case, name, in_layout(getattr(case, name), rng.choice(layouts)))
    if rng.random() < 0.4:
        case.wanted = rng.choice([(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (1, 0, 1)])
        case.wanted = tuple(map(bool, case.wanted))
    return case


def crowded_attention(dtype=torch.float32, heads=1):
    """Many terms for each pixel."""
    torch.manual_seed(0)
    return attention_case([[3, 4], [2, 2]], [2, 3], 1, 150, heads, 40, dtype)
