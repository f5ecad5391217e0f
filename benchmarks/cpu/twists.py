"""A seeded search for cliffs: plain random calls, each timed beside itself with one thing changed.

Unlike a comparison with stock, this reaches every dtype, padding, mode and sampler.
"""

import math
import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

import gridwarp
from benchmarks.cpu.sweep import BATCHES, CHANNELS, SHORTEST, random_lengths
from benchmarks.cpu.warps import turn
from benchmarks.measure import Call, Table, both_ways, interleave
from benchmarks.workloads import scattered

MODES = ["nearest", "linear", "linear", "cubic", "bspline2", "bspline3", "bspline5"]


@dataclass(frozen=True)
class Recipe:
    function: str
    mode: str
    shape: tuple[int, ...]
    points: tuple[int, ...]
    is_scattered: bool
    degrees: float = 10
    padding: str = "border"
    dtype: torch.dtype = torch.float32
    instruction_set: str = gridwarp.build_info()["instruction_set"]
    on_data: Callable[[Tensor], Tensor] = torch.clone
    on_coordinates: Callable[[Tensor], Tensor] = torch.clone

    def __str__(self) -> str:
        points = f"{'×'.join(map(str, self.points))}{' scattered' * self.is_scattered}"
        return f"`{self.function}`, {self.mode}, {'×'.join(map(str, self.shape))} at {points}"

    def coordinates(self) -> Tensor:
        theta = turn(self.points, self.degrees).repeat(self.shape[0], 1, 1)
        if self.function == "warp_affine":
            return theta
        grid_to = partial(gridwarp.affine_grid, size=[self.shape[0], 1, *self.points])
        grid = grid_to(theta)
        if self.is_scattered:
            grid = scattered(*grid.shape)
        if self.function != "warp_flow":
            return grid
        steps = grid - grid_to(turn(self.points, 0).expand_as(theta))
        return (steps * torch.tensor(self.points[::-1]) / 2).movedim(-1, 1).contiguous()

    def ways(self) -> dict[str, Call]:
        options = {"mode": self.mode, "padding_mode": self.padding, "prefilter": False}
        shape = self.shape
        if self.function == "splat":
            options["size"], shape = shape[2:], (*shape[:2], *self.points)
        elif self.padding == "constant":
            options["fill"] = 1.0
        if self.function == "warp_affine":
            options["size"] = self.points

        def function(*tensors: Tensor) -> Tensor:
            gridwarp.set_instruction_set(self.instruction_set)
            return getattr(gridwarp, self.function)(*tensors, **options)

        data = self.on_data((100 * torch.rand(shape)).to(self.dtype))
        return both_ways(function, data, self.on_coordinates(self.coordinates()))


def plain_recipe(rng: random.Random) -> Recipe:
    function = rng.choice(["grid_sample", "grid_sample", "warp_affine", "warp_flow", "splat"])
    rank, front = rng.choice([2, 2, 3]), (rng.choice(BATCHES), rng.choice([1, 1, *CHANNELS]))
    size, points = (random_lengths(rng, rank, math.prod(front)) for _ in range(2))
    points = size if function == "warp_flow" else rng.choice([size, points])
    is_scattered = function != "warp_affine" and rng.random() < 0.4
    return Recipe(function, rng.choice(MODES), (*front, *size), points, is_scattered)


def reversed_strides(tensor: Tensor) -> Tensor:
    order = list(reversed(range(tensor.dim())))
    return tensor.permute(order).contiguous().permute(order)


def with_some(value: float, tensor: Tensor) -> Tensor:
    return tensor.masked_fill(torch.rand(tensor.shape) < 0.5, value)


TWISTS = {
    **{
        str(t).removeprefix("torch."): {"dtype": t}
        for t in (
            torch.float64,
            torch.float16,
            torch.bfloat16,
            torch.uint8,
            torch.int16,
            torch.int64,
        )
    },
    **{f"`{name}`": {"padding": name} for name in ("zeros", "reflection", "circular", "constant")},
    "channels-last": {"on_data": lambda t: t.movedim(1, -1).contiguous().movedim(-1, 1)},
    "data in Fortran order": {"on_data": reversed_strides},
    "coordinates in Fortran order": {"on_coordinates": reversed_strides},
    "float64 coordinates": {"on_coordinates": Tensor.double},
    "half the data NaN": {"on_data": partial(with_some, math.nan)},
    "half the data inf": {"on_data": partial(with_some, math.inf)},
    "half the coordinates NaN": {"on_coordinates": partial(with_some, math.nan)},
    "far coordinates, `reflection`": {"padding": "reflection", "on_coordinates": lambda t: t * 1e7},
    "a quarter turn": {"degrees": 90},
    "portable": {"instruction_set": "portable"},
    "portable float64": {
        "instruction_set": "portable",
        "dtype": torch.float64,
        "on_coordinates": Tensor.double,
    },
}


def pairs(plain: Recipe) -> Iterator[tuple[str, Recipe, Recipe]]:
    for name, changes in TWISTS.items():
        twisted = replace(plain, **changes)
        if plain.function != "splat" or twisted.dtype.is_floating_point:
            yield name, plain, twisted

    def turned_square(side: int) -> Recipe:
        size = (side,) * len(plain.points)
        return replace(plain, shape=(*plain.shape[:2], *size), points=size, degrees=90)

    side = 2 ** math.ceil(math.log2(statistics.geometric_mean(plain.shape[2:])))
    yield "sides a power of two, turned", turned_square(side + 1), turned_square(side)


def sweep(count: int = 40) -> None:
    found: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for seed in range(count):
        torch.manual_seed(seed)
        for name, plain, twisted in pairs(plain_recipe(random.Random(seed))):
            plain_ways = plain.ways()
            for way, call in twisted.ways().items():
                timed = partial(interleave, {"plain": plain_ways[way], "twisted": call}, turn=0.001)
                easy, hard = timed(rounds=3).values()
                if hard.seconds > 3 * easy.seconds:
                    easy, hard = timed(rounds=9).values()
                if hard.seconds > SHORTEST:
                    found[name].append((hard.seconds / easy.seconds, f"{twisted}{way}"))
    gridwarp.set_instruction_set(Recipe.instruction_set)
    table = Table("Time over that of the plain call", "change", "geometric mean", "worst", "where")
    for name, cases in found.items():
        table.add(name, statistics.geometric_mean(ratio for ratio, _ in cases), *max(cases))
