"""Replaces each of ATen's CUDA kernels by its CPU kernel, on the host's view of the same memory."""

import re
import warnings
from functools import partial
from numbers import Number

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from . import controls

# These launch no kernel.
UNTOUCHED = {
    *("empty", "empty_strided", "resize_", "set_", "record_stream", "is_set_to"),
    *("_local_scalar_dense", "_efficientzerotensor"),
}
RESAMPLING = re.compile("grid_sampler|upsample|adaptive_avg_pool")

_libraries = {name: torch.library.Library("aten", "IMPL") for name in ("resampling", "rest")}
_captured = []  # a graph holds only the address of its work


def on_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if isinstance(value, torch.Generator):
        return None
    if not (isinstance(value, Tensor) and value.is_cuda):
        return value
    # An empty result must be able to grow.
    if value.numel() == 0:
        return torch.empty(value.shape, dtype=value.dtype)
    memory = value.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        controls.host_address(memory.data_ptr()), torch.device("cpu"), memory.nbytes()
    )
    view = torch.empty(0, dtype=value.dtype)
    view.set_(storage, value.storage_offset(), value.shape, value.stride())
    torch._C._set_conj(view, value.is_conj())
    torch._C._set_neg(view, value.is_neg())
    return view


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _enqueue(device, work):
    stream = torch.cuda.current_stream(device).cuda_stream
    if not controls.is_capturing(stream):
        return work()
    _captured.append(controls.Work(work))
    controls.enqueue(stream, _captured[-1])


def _written(operator, arguments, keywords):
    parameters = operator._schema.arguments
    given = dict(zip((p.name for p in parameters), arguments, strict=False)) | keywords
    return [given[p.name] for p in parameters if p.is_write]


def _run(operator, on_cpu, *arguments, **keywords):
    tensors = _tensors((arguments, keywords))
    device = next((t.device for t in tensors if t.is_cuda), keywords.get("device"))
    host_arguments, host_keywords = tree_map(on_host, (arguments, keywords))
    # A number that was wrapped in a tensor arrives as a number, and may need another overload.
    pairs = zip(operator._schema.arguments, arguments, strict=False)
    has_number = any(str(p.type) == "Tensor" and isinstance(a, Number) for p, a in pairs)
    compute = partial(
        operator.overloadpacket if has_number else on_cpu, *host_arguments, **host_keywords
    )
    results = _written(operator, arguments, keywords)
    if (results and all(t.numel() for t in _tensors(results))) or not operator._schema.returns:
        _enqueue(device, compute)
    else:
        # Only the CPU's result tells the shape. In a capture, its values mean nothing yet.
        computed = compute()
        if results:
            for result, like in zip(_tensors(results), _tensors(computed), strict=True):
                result.resize_(like.shape)
        else:
            results = [tree_map_only(Tensor, partial(torch.empty_like, device=device), computed)]
        targets, ready = list(map(on_host, _tensors(results))), [computed]
        if controls.is_capturing(torch.cuda.current_stream(device).cuda_stream):
            ready.clear()

        def store():
            for target, values in zip(targets, _tensors(ready or compute()), strict=True):
                target.copy_(values)

        _enqueue(device, store)
    if operator._schema.returns:
        return results[0] if len(results) == 1 else tuple(results)


def _copy(target, source, non_blocking=False):
    if source._is_zerotensor():
        return target.zero_()
    device = (target if target.is_cuda else source).device
    if target.is_cuda != source.is_cuda and not non_blocking:
        torch.cuda.current_stream(device).synchronize()
    _enqueue(device, partial(on_host(target).copy_, on_host(source)))
    return target


def _with_halves(kernel, data, *arguments):
    """Stock antialiases half precision on CUDA, but not on the CPU."""
    return kernel(data.float() if data.itemsize == 2 else data, *arguments).to(data.dtype)


def _needs_stand_in(name, operator):
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    is_view = any(r.alias_info and not r.alias_info.is_write for r in operator._schema.returns)
    return not is_view and (has_kernel("CPU") or has_kernel("CompositeExplicitAutograd"))


def install():
    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
    torch.backends.cudnn.enabled = False
    # Inductor would need the real driver.
    torch.compile = partial(torch.compile, backend="aot_eager")
    _libraries["rest"].impl("copy_", _copy, "CUDA")
    for name in torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"):
        space, packet, overload = re.fullmatch(r"(\w+)::(\w+)\.?(\w*)", name).groups()
        if space != "aten" or packet in UNTOUCHED or packet == "copy_":
            continue
        operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
        if _needs_stand_in(name, operator):
            library, on_cpu = _libraries["rest"], operator
            if RESAMPLING.search(packet):
                # It stays stock's when gridwarp.patch() replaces the CPU's kernel.
                kernel = torch.library.get_kernel(operator, "CPU")
                keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
                library, on_cpu = _libraries["resampling"], partial(kernel.call_boxed, keys)
                if "_aa" in packet and not overload:
                    on_cpu = partial(_with_halves, on_cpu)
            library.impl(operator, partial(_run, operator, on_cpu), "CUDA")


def restore_resampling():
    """Lets stock launch its own resampling kernels, which only counting.py can run."""
    _libraries["resampling"]._destroy()
