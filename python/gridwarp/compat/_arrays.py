"""Between the arrays and tensors that compat.scipy is given, and the tensors of its kernels."""

import math
import warnings
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

# A sum of ones that rounding has left just short of 1 is still true.
_LEAST_TRUE = 1 - 1e-9


def torch_dtype(dtype: Any) -> torch.dtype:
    if isinstance(dtype, torch.dtype):
        return dtype
    dtype = np.dtype(dtype)
    if dtype.char not in "?bBhHiIlLqQfdFD":
        raise NotImplementedError(f"gridwarp: the data type {dtype} is not supported, as in SciPy")
    result: torch.dtype = getattr(torch, dtype.name)
    return result


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Data(NamedTuple):
    """An array as a tensor on the same memory, which runs backwards along the `flipped` axes."""

    tensor: Tensor
    flipped: tuple[int, ...]
    is_array: bool

    def flips(self, axes: Sequence[int]) -> int:
        """Which of these axes are flipped, as bits that count from the last."""
        return sum(1 << bit for bit, axis in enumerate(reversed(axes)) if axis in self.flipped)

    def as_element(self, value: float) -> float:
        """What a real element holds after NumPy has padded with `value`, which it may refuse."""
        name = _name(self.tensor.dtype.to_real())
        if name == "bfloat16":  # NumPy has none, and so SciPy has no result to match
            return value
        return float(np.pad(np.zeros(1, name), 1, constant_values=value)[0])

    def unflipped(self) -> Tensor:
        return restore(self.tensor, self.flipped)


def restore(tensor: Tensor, flipped: Sequence[int]) -> Tensor:
    """Tensor.flip, which lacks the wider unsigned types."""
    if not flipped:
        return tensor
    if tensor.is_floating_point() or tensor.is_complex():
        return tensor.flip(tuple(flipped))
    signed = getattr(torch, f"int{8 * tensor.itemsize}")
    return tensor.view(signed).flip(tuple(flipped)).view(tensor.dtype)


def as_data(value: Any) -> Data:
    if isinstance(value, Tensor):
        return Data(value, (), False)
    array = np.asarray(value)
    torch_dtype(array.dtype)
    if not (array.dtype.isnative and array.flags.aligned) or any(
        stride % array.itemsize for stride in array.strides
    ):
        array = array.astype(array.dtype.name)
    flipped = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    forwards = np.flip(array, flipped) if flipped else array
    # torch warns of read-only memory, which nothing here writes. This view also keeps it alive.
    interface = {**forwards.__array_interface__, "data": (forwards.ctypes.data, False)}
    view = np.asarray(SimpleNamespace(__array_interface__=interface, owner=forwards))
    return Data(torch.from_numpy(view), flipped, True)


# From a real tensor, the part of cval that goes with it, and a dtype, to a result of that dtype.
Compute = Callable[[Tensor, float, torch.dtype], Tensor]


class Output:
    """SciPy's argument `output`: nothing, a dtype, or an array to write into."""

    def __init__(self, output: Any, data: Data, shape: Sequence[int]) -> None:
        self.data, self.shape = data, tuple(shape)
        self.given: Any = None
        array_dtype = None
        if any(length < 0 for length in shape):
            raise ValueError(f"gridwarp: the output cannot have the shape {self.shape}")
        if output is None:
            output = data.tensor.dtype
        elif not isinstance(output, (type, np.dtype, torch.dtype, str)):
            stays = isinstance(output, Tensor) and not data.is_array
            self.given = output if stays else np.asarray(output)
            if tuple(self.given.shape) != self.shape:
                raise RuntimeError(
                    f"gridwarp: output must have shape {self.shape}, but got {self.given.shape}"
                )
            output = self.given.dtype
        elif isinstance(output, str) and np.dtype(output).kind == "b":
            raise RuntimeError(f"gridwarp: output must name a numeric dtype, but got {output!r}")
        self.dtype = torch_dtype(output)

        if data.tensor.is_complex() and not self.dtype.is_complex:
            if self.given is not None or isinstance(output, str):
                raise RuntimeError("gridwarp: a complex input needs an output of a complex dtype")
            warnings.warn("gridwarp: promoting the output dtype to complex", stacklevel=3)
            small = self.dtype == torch.float32 or self.dtype.itemsize <= 2
            self.dtype = torch.complex64 if small else torch.complex128
        elif self.dtype.is_complex and not data.tensor.is_complex():
            raise NotImplementedError("gridwarp: a real input cannot have a complex output")
        elif not isinstance(output, torch.dtype):
            array_dtype = np.dtype(output)
        # A new array must own its memory, as SciPy's does. So NumPy makes it, for us to fill.
        self._memory = None
        if data.is_array and self.given is None:
            self.given = np.empty(self.shape, array_dtype or _name(self.dtype))
            if self.given.dtype.isnative:
                self._memory = torch.from_numpy(self.given)

    def memory_for(self, dtype: torch.dtype) -> Tensor | None:
        """Where an operator may put a result of this dtype."""
        return self._memory if dtype == self.dtype else None

    def resample(self, compute: Compute, order: int, mode: str, cval: Any) -> Any:
        """Fills the output by `compute`, which need not know of complex, bool or empty data."""
        tensor = self.data.tensor
        if tensor.is_complex():
            parts = zip((tensor.real, tensor.imag), (np.real(cval), np.imag(cval)), strict=True)
            real, imag = (
                self._resample_real(compute, part, order, mode, float(fill), self.dtype.to_real())
                for part, fill in parts
            )
            return self.deliver(torch.complex(real, imag))
        return self.deliver(
            self._resample_real(compute, tensor, order, mode, float(cval), self.dtype)
        )

    def _resample_real(
        self, compute: Compute, part: Tensor, order: int, mode: str, cval: float, dtype: torch.dtype
    ) -> Tensor:
        if 0 in self.shape or (part.numel() == 0 and mode.endswith("constant")):
            return part.new_full(self.shape, cval, dtype=torch.float64).to(dtype)
        if part.dtype == torch.bool:
            part = part.view(torch.uint8)
            if dtype == torch.bool and order == 0:
                return compute(part, float(abs(cval) >= 1), torch.uint8).view(torch.bool)
        if dtype == torch.bool:
            # SciPy truncates here, where it rounds for the integers.
            return compute(part, cval, torch.float64).abs_() >= _LEAST_TRUE
        if not (dtype.is_floating_point or math.isfinite(cval)):
            cval = 0.0 if math.isnan(cval) else math.copysign(2.0**64, cval)
        return compute(part, cval, dtype)

    def deliver(self, result: Tensor) -> Any:
        """What the function returns for this result."""
        if isinstance(self.given, Tensor):
            return self.given.copy_(result)
        if self.given is None:
            return result
        # NumPy skips this copy where the result is in its place already.
        self.given[...] = result.numpy(force=True)
        return self.given
