"""Between the arrays and tensors that compat.scipy is given, and the tensors of its kernels."""

import copy
import math
import warnings
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

# So many float64 values take 8 MB. A slab's scratch is a few times that.
SLAB_VALUES = 1 << 20
# Each index along the axis that is cut has a row in a table.
_THICKEST_SLAB = 1 << 16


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


class Slab(NamedTuple):
    """A part of a result that is cut along one axis, or all of it."""

    axis: int
    start: int
    shape: tuple[int, ...]
    length_of_axis: int | None = None  # of the whole result, if this is only a part

    @property
    def is_part(self) -> bool:
        return self.length_of_axis is not None

    @property
    def region(self) -> Any:
        if not self.is_part:
            return ...
        return (*[slice(None)] * self.axis, slice(self.start, self.start + self.shape[self.axis]))


class Data(NamedTuple):
    """An array as a tensor on the same memory, which runs backwards along the `flipped` axes."""

    tensor: Tensor
    flipped: tuple[int, ...]
    is_array: bool
    is_swapped: bool = False  # the tensor holds the bytes of a big-endian array as they are
    is_bool: bool = False  # it was, before parts() made it bytes

    def flips(self, axes: Sequence[int]) -> int:
        """Which of these axes are flipped, as bits that count from the last."""
        return sum(1 << bit for bit, axis in enumerate(reversed(axes)) if axis in self.flipped)

    def as_element(self, value: float) -> float:
        """What a real element holds after NumPy has padded with `value`, which it may refuse."""
        name = "bool" if self.is_bool else _name(self.tensor.dtype.to_real())
        if name == "bfloat16":  # NumPy has none, and so SciPy has no result to match
            return value
        return float(np.pad(np.zeros(1, name), 1, constant_values=value)[0])

    def native(self) -> "Data":
        if not self.is_swapped:
            return self
        return self._replace(
            tensor=torch.from_numpy(self.tensor.numpy().byteswap()), is_swapped=False
        )

    def parts(self) -> list["Data"]:
        """The real and any imaginary part, in a dtype that the kernels take."""
        tensor = self.tensor
        if tensor.is_complex():
            return [self._replace(tensor=part) for part in (tensor.real, tensor.imag)]
        if tensor.dtype == torch.bool:
            return [self._replace(tensor=tensor.view(torch.uint8), is_bool=True)]
        return [self]

    def narrow(self, axis: int, slab: Slab) -> "Data":
        """The part of that axis which the slab has of its own."""
        if not slab.is_part:
            return self
        length = slab.shape[slab.axis]
        start = (
            self.tensor.shape[axis] - slab.start - length if axis in self.flipped else slab.start
        )
        return self._replace(tensor=self.tensor.narrow(axis, start, length))

    def squeezed(self, axis: int) -> "Data":
        flipped = tuple(other - (other > axis) for other in self.flipped if other != axis)
        return self._replace(tensor=self.tensor.squeeze(axis), flipped=flipped)

    def permuted(self, order: Sequence[int]) -> "Data":
        flipped = tuple(order.index(axis) for axis in self.flipped)
        return self._replace(tensor=self.tensor.permute(tuple(order)), flipped=flipped)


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
    if not array.flags.aligned or any(stride % array.itemsize for stride in array.strides):
        array = array.astype(array.dtype.name)
    is_swapped, array = not array.dtype.isnative, array.view(array.dtype.newbyteorder("="))
    flipped = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    forwards = np.flip(array, flipped) if flipped else array
    # torch warns of read-only memory, which nothing here writes. This view also keeps it alive.
    interface = {**forwards.__array_interface__, "data": (forwards.ctypes.data, False)}
    view = np.asarray(SimpleNamespace(__array_interface__=interface, owner=forwards))
    return Data(torch.from_numpy(view), flipped, True, is_swapped)


class Output:
    """SciPy's argument `output`: nothing, a dtype, or an array to write into."""

    def __init__(self, output: Any, data: Data, shape: Sequence[int], *others: Data) -> None:
        """The call reads `data` and the `others`."""
        self.shape, self.is_complex = tuple(shape), data.tensor.is_complex()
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
        is_new = data.is_array and self.given is None
        if is_new:
            self.given = np.empty(self.shape, array_dtype or _name(self.dtype))
        # Nothing may be written while it could still be read.
        self._is_separate = is_new or (
            data.is_array
            and not any(
                np.may_share_memory(self.given, read.tensor.numpy(force=True))
                for read in (data, *others)
            )
        )

    def within(self, array: Any) -> "Output":
        """The same for a view of its array."""
        view = copy.copy(self)
        view.given, view.shape = array, array.shape
        return view

    def slabs(
        self, work: Sequence[int] | None = None, axes: Sequence[int] = (), per_point: int = 1
    ) -> list[Slab] | None:
        """None where it is to be one piece. The scratch follows the lengths in `work`."""
        work, axes = work or self.shape, axes or range(len(self.shape))
        values = math.prod(work) * per_point
        if not self._is_separate or values <= SLAB_VALUES or 0 in self.shape:
            return None
        # The outermost axis is best for the caches, if its slices are small enough.
        axis, longest = axes[0], max(axes, key=work.__getitem__)
        if values // work[axis] > SLAB_VALUES or work[longest] > _THICKEST_SLAB:
            axis = longest
        length = self.shape[axis]
        step = min(max(SLAB_VALUES * work[axis] // values, 1), _THICKEST_SLAB)
        return [
            Slab(
                axis,
                start,
                (*self.shape[:axis], min(step, length - start), *self.shape[axis + 1 :]),
                length,
            )
            for start in range(0, length, step)
        ]

    def memory(self, slab: Slab | None = None) -> Tensor | None:
        """Where an operator can put the slab or the whole result: in its place, if that suits."""
        if not self._is_separate or self.dtype == torch.bool:
            return None
        array = self.given if slab is None else self.given[slab.region]
        if not (array.flags.carray and array.dtype.isnative and not self.dtype.is_complex):
            if slab is None or not slab.is_part:
                return None
            # The heap reuses NumPy's blocks from slab to slab, and often not torch's aligned ones.
            array = np.empty(slab.shape, _name(self.dtype.to_real()))
        return as_data(array).tensor

    def store(self, result: Tensor, slab: Slab, part: int) -> list[Tensor]:
        """Writes into an array, or else gives the tensor back. Part 1 is the imaginary one."""
        if not isinstance(self.given, np.ndarray):
            return [result]
        # NumPy skips this copy where the result is in its place already.
        (self.given.imag if part else self.given.real)[slab.region] = result.numpy(force=True)
        return []

    def deliver(self, parts: Sequence[Tensor]) -> Any:
        """What the function returns, given all that store() gave back."""
        if not parts:
            return self.given
        result = torch.complex(*parts) if len(parts) == 2 else parts[0]
        return result if self.given is None else self.given.copy_(result)
