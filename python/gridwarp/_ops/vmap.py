"""vmap rules of the primitives: the mapped dimension is folded into the batch."""

from collections.abc import Callable, Sequence
from typing import Any, Optional

import torch
from torch import Tensor

from . import primitives

Dims = Sequence[Optional[int]]


class _Folding:
    """Lines tensors up as (mapped, batch, ...), and merges those two dimensions."""

    def __init__(self, info: Any, dims: Dims, *tensors: Tensor) -> None:
        self.tensors = [
            tensor.unsqueeze(0) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(tensors, dims, strict=False)
        ]
        batch = next((t.shape[1] for t in self.tensors if t.shape[1] != 1), 1)
        self.shape = (info.batch_size, batch)

    def fold(self, index: int, may_broadcast: bool = True) -> Tensor:
        tensor = self.tensors[index]
        if not (may_broadcast and tensor.shape[0] == 1 and tensor.shape[1] == 1):
            tensor = tensor.expand(*self.shape, *tensor.shape[2:])
        return tensor.flatten(0, 1)

    def unfold(self, result: Tensor, summed: bool = False) -> Tensor:
        result = result.unflatten(0, self.shape)
        return result.sum(1, keepdim=True) if summed and self.shape[1] != 1 else result


def _sample(info: Any, dims: Dims, input: Tensor, coords: Tensor, *rest: Any) -> tuple[Tensor, int]:
    folding = _Folding(info, dims, input, coords)
    return folding.unfold(torch.ops.gridwarp._sample(folding.fold(0), folding.fold(1), *rest)), 0


def _splat(
    info: Any,
    dims: Dims,
    values: Tensor,
    coords: Tensor,
    size: list[int],
    options: list[int],
    constants: list[float],
) -> tuple[Tensor, int]:
    folding = _Folding(info, dims, values, coords)
    images = torch.ops.gridwarp._splat(
        folding.fold(0), folding.fold(1), size, primitives.keeping_batch(options), constants
    )
    return folding.unfold(images, primitives.sums_batch(options)), 0


def _sample_backward(
    info: Any, dims: Dims, grad: Tensor, input: Tensor, coords: Tensor, *rest: Any
) -> tuple[tuple[Tensor, ...], tuple[Optional[int], ...]]:
    wanted = rest[-1]
    folding = _Folding(info, dims, grad, input, coords)
    # Each mapped index needs a gradient of its own, so what gets one cannot stay broadcast.
    operands = (
        folding.fold(0, False),
        folding.fold(1, not wanted[0]),
        folding.fold(2, not wanted[1]),
    )
    grads = torch.ops.gridwarp._sample_backward(*operands, *rest)
    results = tuple(
        folding.unfold(result, summed=source.shape[1] == 1) if is_wanted else result
        for result, source, is_wanted in zip(grads, folding.tensors[1:], wanted, strict=True)
    )
    return results, tuple(0 if is_wanted else None for is_wanted in wanted)


def _attend(
    info: Any,
    dims: Dims,
    value: Tensor,
    shapes: list[int],
    locations: Tensor,
    weights: Tensor,
    points: list[int],
) -> tuple[Tensor, int]:
    folding = _Folding(info, (dims[0], *dims[2:]), value, locations, weights)
    value, locations, weights = (folding.fold(index, False) for index in range(3))
    return folding.unfold(torch.ops.gridwarp._attend(value, shapes, locations, weights, points)), 0


def _attend_backward(
    info: Any,
    dims: Dims,
    grad: Tensor,
    value: Tensor,
    shapes: list[int],
    locations: Tensor,
    weights: Tensor,
    points: list[int],
    wanted: list[bool],
) -> tuple[tuple[Tensor, ...], tuple[Optional[int], ...]]:
    folding = _Folding(info, (*dims[:2], *dims[3:]), grad, value, locations, weights)
    grad, value, locations, weights = (folding.fold(index, False) for index in range(4))
    grads = torch.ops.gridwarp._attend_backward(
        grad, value, shapes, locations, weights, points, wanted
    )
    results = tuple(
        folding.unfold(result) if is_wanted else result
        for result, is_wanted in zip(grads, wanted, strict=True)
    )
    return results, tuple(0 if is_wanted else None for is_wanted in wanted)


def _itemwise(op: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, int]]:
    def rule(info: Any, dims: Dims, tensor: Tensor, *rest: Any) -> tuple[Tensor, int]:
        folding = _Folding(info, dims, tensor)
        return folding.unfold(op(folding.fold(0), *rest)), 0

    return rule


def _correlate(
    info: Any, dims: Dims, input: Tensor, kernel: Tensor, *rest: Any
) -> tuple[Tensor, int]:
    correlate = torch.ops.gridwarp._correlate
    if dims[1] is None:
        return _itemwise(correlate)(info, dims, input, kernel, *rest)
    inputs = [input] * info.batch_size if dims[0] is None else input.unbind(dims[0])
    pairs = zip(inputs, kernel.unbind(dims[1]), strict=True)
    return torch.stack([correlate(*pair, *rest) for pair in pairs]), 0


def register() -> None:
    torch.library.register_vmap("gridwarp::_sample", _sample)
    torch.library.register_vmap("gridwarp::_splat", _splat)
    torch.library.register_vmap("gridwarp::_sample_backward", _sample_backward)
    torch.library.register_vmap("gridwarp::_attend", _attend)
    torch.library.register_vmap("gridwarp::_attend_backward", _attend_backward)
    torch.library.register_vmap("gridwarp::_correlate", _correlate)
    for name in ("_affine_grid", "_affine_grid_adjoint", "_resize", "_resize_argmax", "_separable"):
        torch.library.register_vmap(
            f"gridwarp::{name}", _itemwise(getattr(torch.ops.gridwarp, name))
        )
