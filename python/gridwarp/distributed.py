"""DTensor sharding rules. The public functions import this when they first meet a DTensor."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Optional

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from ._ops import primitives

# The placements of the results, and of each argument.
Strategy = tuple[list[Placement], list[Optional[Placement]]]
Rule = Callable[..., list[Strategy]]


class _Split(NamedTuple):
    """One way to divide sampling: the placements of its three tensors."""

    image: Placement
    coords: Placement
    values: Placement

    def summed(self, placement: Placement) -> Placement:
        """Where ranks share a tensor but divide the work, each holds a part of its gradient."""
        return Partial() if placement.is_replicate() and self.values.is_shard() else placement

    def gradients(self, sources: Sequence[Placement], wanted: Sequence[bool]) -> list[Placement]:
        return [
            self.summed(placement) if is_wanted else Replicate()
            for placement, is_wanted in zip(sources, wanted, strict=True)
        ]


def _splits(
    image_batch: int, coords: Any, options: Sequence[int], constants: Sequence[float]
) -> Iterator[_Split]:
    whole = Replicate()
    yield _Split(whole, whole, whole)
    image, grid = (whole if batch == 1 else Shard(0) for batch in (image_batch, coords.shape[0]))
    if image.is_shard() or grid.is_shard():
        yield _Split(image, grid, Shard(0))
    if not primitives.has_fill_per_channel(constants):
        yield _Split(Shard(1), whole, Shard(1))
    # A flow or a matrix counts points from the tensor's origin, which a shard does not know.
    if primitives.reads_grid(options):
        for axis in range(1, len(coords.shape) - 1):
            yield _Split(whole, Shard(axis), Shard(axis + 1))


def _sample(
    input: Any, coords: Any, size: list[int], options: list[int], constants: list[float]
) -> list[Strategy]:
    return [
        ([split.values], [split.image, split.coords, None, None, None])
        for split in _splits(input.shape[0], coords, options, constants)
    ]


def _splat(
    values: Any, coords: Any, size: list[int], options: list[int], constants: list[float]
) -> list[Strategy]:
    batch = coords.shape[0] if values.shape[0] == 1 else values.shape[0]
    strategies: list[Strategy] = []
    for split in _splits(1 if primitives.sums_batch(options) else batch, coords, options, ()):
        broadcast = split.values.is_shard(0) and values.shape[0] == 1
        given = Replicate() if broadcast else split.values
        strategies.append(([split.summed(split.image)], [given, split.coords, None, None, None]))
    return strategies


def _sample_backward(
    grad: Any,
    input: Any,
    coords: Any,
    options: list[int],
    constants: list[float],
    wanted: list[bool],
) -> list[Strategy]:
    return [
        (
            split.gradients((split.image, split.coords), wanted),
            [split.values, split.image, split.coords, None, None, None],
        )
        for split in _splits(input.shape[0], coords, options, constants)
    ]


# By batch, by head and by query. The locations, the weights and the result are divided alike.
_ATTENTION_SPLITS = [
    _Split(Replicate(), Replicate(), Replicate()),
    _Split(Shard(0), Shard(0), Shard(0)),
    _Split(Shard(2), Shard(2), Shard(2)),
    _Split(Replicate(), Shard(1), Shard(1)),
]


def _attend(*arguments: Any) -> list[Strategy]:
    return [
        ([split.values], [split.image, None, split.coords, split.coords, None])
        for split in _ATTENTION_SPLITS
    ]


def _attend_backward(*arguments: Any) -> list[Strategy]:
    return [
        (
            split.gradients((split.image, split.coords, split.coords), wanted=arguments[-1]),
            [split.values, split.image, None, split.coords, split.coords, None, None],
        )
        for split in _ATTENTION_SPLITS
    ]


def _along(*dims: int) -> Rule:
    def rule(tensor: Any, *rest: Any) -> list[Strategy]:
        placements: list[Placement] = [Replicate(), *map(Shard, dims)]
        return [([placement], [placement, *[None] * len(rest)]) for placement in placements]

    return rule


def _separable(input: Any, *lists: list[float]) -> list[Strategy]:
    has_fill_per_channel = len(lists[-1]) > 1
    return (_along(0) if has_fill_per_channel else _along(0, 1))(input, *lists)


def _register(name: str, first_list: int, rule: Rule) -> None:
    op = getattr(torch.ops.gridwarp, name).default
    register_sharding(op)(rule)
    # register_sharding leaves list arguments out of the key that it caches decisions under.
    DTensor._op_dispatcher.sharding_propagator.op_to_schema_info[op] = RuntimeSchemaInfo(first_list)


_register("_sample", 2, _sample)
_register("_splat", 2, _splat)
_register("_sample_backward", 3, _sample_backward)
_register("_affine_grid", 1, _along(0))
_register("_affine_grid_adjoint", 1, _along(0))
_register("_resize", 1, _along(0, 1))
_register("_resize_argmax", 1, _along(0))
_register("_separable", 1, _separable)
_register("_attend", 1, _attend)
_register("_attend_backward", 2, _attend_backward)
