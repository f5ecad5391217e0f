"""From Python arguments to those of torch.ops, which would report a wrong type as RuntimeError."""

from numbers import Integral, Real
from typing import Any, NamedTuple, Optional, Union

import torch
from torch import Tensor
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.autograd import forward_ad

Padding = Union[str, list[str]]
Fill = Union[float, int, list[float]]
# TorchScript knows only tuples of a fixed length.
Lengths = Union[int, list[int], tuple[int], tuple[int, int], tuple[int, int, int], None]
Factors = Union[
    float, int, list[float], tuple[float], tuple[float, float], tuple[float, float, float], None
]

_NUMBER = (float, int, torch.SymFloat, torch.SymInt, Real)
# A tracer passes sizes as tensors.
_INTEGER = (int, torch.SymInt, Integral, Tensor, torch.fx.Proxy)


def _refuse(name: str, accepted: str, value: Any) -> None:
    raise TypeError(f"gridwarp: {name} must be {accepted}, but got {type(value).__name__}")


def _check_items(name: str, accepted: str, values: Any, kinds: Any) -> None:
    for value in values if isinstance(values, (list, tuple)) else (values,):
        if not isinstance(value, kinds):
            _refuse(name, accepted, value)


def check_tensor(name: str, value: Any) -> None:
    if type(value) is Tensor:
        return
    if not isinstance(value, (Tensor, torch.fx.Proxy)):
        _refuse(name, "a Tensor", value)
    if type(value).__name__ == "DTensor":
        # Registers the sharding rules, which are too slow to import for everyone.
        import gridwarp.distributed  # noqa: F401


def check_name(name: str, value: Any) -> None:
    if not isinstance(value, str):
        _refuse(name, "a str", value)


def check_flag(name: str, value: Any) -> None:
    # NumPy's bool is no int.
    if not (value is None or isinstance(value, int) or type(value).__name__ in ("bool", "bool_")):
        _refuse(name, "a bool", value)


def check_number(name: str, value: Any) -> None:
    if not isinstance(value, _NUMBER):
        _refuse(name, "a real number", value)


def check_padding(padding_mode: Any) -> None:
    _check_items("padding_mode", "a str or a list of str", padding_mode, str)


def _is_array(value: Any) -> bool:
    """A NumPy scalar or array, or a tensor. An fx proxy claims to have every attribute."""
    return hasattr(type(value), "tolist")


def checked_size(size: Any, name: str = "size") -> Any:
    """`size` as a sequence. A tensor's entries stay tensors, which a tracer can follow."""
    if type(size) in (list, tuple, torch.Size) and set(map(type, size)) <= {int}:
        return size
    accepted = "a sequence of ints"
    if _is_array(size) and size.ndim == 1:
        size = list(size) if isinstance(size, Tensor) else size.tolist()
    if isinstance(size, torch.fx.Proxy):
        return size
    if not isinstance(size, (list, tuple)):
        _refuse(name, accepted, size)
    _check_items(name, accepted, size, _INTEGER)
    for length in size:
        if isinstance(length, Tensor) and (length.is_floating_point() or length.is_complex()):
            raise TypeError(f"gridwarp: {name} must be {accepted}, but got {length.dtype}")
    return size


def _per_axis(value: Any, input: Tensor) -> Any:
    """One number stands for all spatial axes."""
    is_number = isinstance(value, _NUMBER) or (_is_array(value) and value.ndim == 0)
    return [value] * (input.dim() - 2) if is_number else value


def listed_lengths(size: Lengths, input: Tensor) -> Optional[list[int]]:
    if size is None:
        return None
    if not torch.jit.is_scripting():
        lengths: list[int] = checked_size(_per_axis(size, input))
        return lengths
    if isinstance(size, int):
        return [size] * (input.dim() - 2)
    if isinstance(size, list):
        return size
    if torch.jit.isinstance(size, tuple[int]):
        return list(size)
    if torch.jit.isinstance(size, tuple[int, int]):
        return list(size)
    return list(size)


def _checked_factors(factors: Any) -> Any:
    factors = factors.tolist() if _is_array(factors) else factors
    if isinstance(factors, torch.fx.Proxy):
        return factors
    _check_items("scale_factor", "a real number or a list of them", factors, (*_NUMBER, Tensor))
    return [float(factor) for factor in factors]


def listed_factors(scale_factor: Factors, input: Tensor) -> Optional[list[float]]:
    if scale_factor is None:
        return None
    if not torch.jit.is_scripting():
        factors: list[float] = _checked_factors(_per_axis(scale_factor, input))
        return factors
    if isinstance(scale_factor, float):
        return [scale_factor] * (input.dim() - 2)
    if isinstance(scale_factor, int):
        return [float(scale_factor)] * (input.dim() - 2)
    if isinstance(scale_factor, list):
        return scale_factor
    if torch.jit.isinstance(scale_factor, tuple[float]):
        return list(scale_factor)
    if torch.jit.isinstance(scale_factor, tuple[float, float]):
        return list(scale_factor)
    return list(scale_factor)


def is_differentiated(value: Any) -> bool:
    """Whether autograd, forward mode or a transform follows it, so that it is no plain number."""
    if not isinstance(value, Tensor):
        return False
    if torch.is_grad_enabled() and value.requires_grad:
        return True
    is_wrapped = not torch.compiler.is_compiling() and is_functorch_wrapped_tensor(value)
    return is_wrapped or forward_ad.unpack_dual(value).tangent is not None


def _plain_fill(fill: Any) -> Any:
    """With arrays and tensors turned into Python's numbers and lists."""
    if isinstance(fill, Tensor) and (
        fill.requires_grad or is_differentiated(fill) or not fill.is_cpu
    ):
        raise TypeError(
            "gridwarp: a tensor given as fill must be on the CPU and need no gradient, but got one "
            f"on {fill.device} with requires_grad={fill.requires_grad}"
        )
    if isinstance(fill, (list, tuple)):
        return [_plain_fill(value) for value in fill]
    return fill.tolist() if _is_array(fill) else fill


def joined_padding(padding_mode: Padding) -> str:
    if isinstance(padding_mode, str):
        return padding_mode
    return ",".join(padding_mode)


def _listed_fill(fill: Fill) -> list[float]:
    if isinstance(fill, float):
        return [fill]
    if isinstance(fill, int):
        return [float(fill)]
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone condition)
        if isinstance(fill, _NUMBER):
            return [float(fill)]
    return [float(value) for value in fill]


class SharedOptions(NamedTuple):
    """The options that every schema begins with, as torch.ops takes them. Later ones go by name."""

    mode: str
    padding_mode: str
    align_corners: Optional[bool]
    pixel_coords: bool
    indexing: str
    fill: list[float]
    cubic_coeff_a: float
    channels_last: bool
    prefilter: bool
    nearest_mode: str
    extent: str


def checked_options(
    mode: str,
    padding_mode: Padding,
    align_corners: Optional[bool],
    pixel_coords: bool,
    indexing: str,
    fill: Fill,
    cubic_coeff_a: float,
    channels_last: bool,
    prefilter: bool,
    nearest_mode: str,
    extent: str,
) -> SharedOptions:
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone condition)
        # The usual types pass at once: on a tiny image the full checks would outlast the kernel.
        if not (
            type(mode) is type(padding_mode) is type(indexing) is str
            and type(nearest_mode) is type(extent) is str
            and type(fill) is type(cubic_coeff_a) is float
            and type(pixel_coords) is type(channels_last) is type(prefilter) is bool
            and (align_corners is None or type(align_corners) is bool)
        ):
            check_name("mode", mode)
            check_padding(padding_mode)
            check_flag("align_corners", align_corners)
            check_flag("pixel_coords", pixel_coords)
            check_name("indexing", indexing)
            fill = _plain_fill(fill)
            _check_items("fill", "a real number or a list of them", fill, _NUMBER)
            check_number("cubic_coeff_a", cubic_coeff_a)
            check_flag("channels_last", channels_last)
            check_flag("prefilter", prefilter)
            check_name("nearest_mode", nearest_mode)
            check_name("extent", extent)
    return SharedOptions(
        mode, joined_padding(padding_mode), align_corners, pixel_coords, indexing,
        _listed_fill(fill), cubic_coeff_a, channels_last, prefilter, nearest_mode, extent,
    )  # fmt: skip
