"""`gridwarp selftest`: each operator on each device, against the CPU's float64 result."""

import platform
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from time import perf_counter

import torch
from torch import Tensor

import gridwarp

from . import format_table
from .difference import difference
from .selftest_cases import Case, cases

_ROUNDS = 5
_HEAD = "operator", "device", "difference", "ms", "stock's", "speed-up", "result"


def _with_gradients(function: Callable[..., Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
    leaves = [tensor.detach().requires_grad_(tensor.is_floating_point()) for tensor in tensors]
    result = function(*leaves)
    if not result.requires_grad:
        return [result]
    # The result serves as its own gradient.
    return [result, *torch.autograd.grad(result, leaves, result.detach(), materialize_grads=True)]


def _seconds(function: Callable[..., Tensor], tensors: Sequence[Tensor]) -> float:
    device, start = tensors[0].device, perf_counter()
    _with_gradients(function, tensors)
    torch.get_device_module(device).synchronize(device)
    return perf_counter() - start


def _cells(case: Case, device: str, expected: Sequence[Tensor]) -> list[str]:
    tensors, ours, stock = [tensor.to(device) for tensor in case.tensors], [], []
    for _ in range(_ROUNDS):
        with gridwarp.patch(cuda=device != "cpu") if case.is_patched else nullcontext():
            actual = _with_gradients(case.ours, tensors)
            ours.append(_seconds(case.ours, tensors))
        if case.stock:
            with suppress(RuntimeError):  # stock lacks some dtypes on some devices
                stock.append(_seconds(case.stock, tensors))
    found = difference(actual, expected)
    beside = [f"{1e3 * min(stock):.2f}", f"{min(stock) / min(ours):.1f}x"] if stock else ["", ""]
    verdict = f"WRONG in {found.share:.2%} of the values" if found.share else "ok"
    return [f"{found.largest:.0e}", f"{1e3 * min(ours):.2f}", *beside, verdict]


def _row(case: Case, device: str) -> list[str]:
    wide = [tensor.double() if tensor.is_floating_point() else tensor for tensor in case.tensors]
    try:
        cells = _cells(case, device, _with_gradients(case.stock or case.ours, wide))
    except Exception as error:
        cells = [*[""] * 4, f"FAILED with {error!r}"[:200]]
    return [case.name, device, *cells]


def main(side: int = 512) -> int:
    info = gridwarp.build_info()
    print(f"gridwarp {gridwarp.__version__}, built with CUDA {info['cuda']}, torch {info['torch']}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    devices = {"cpu": f"{info['instruction_set']} kernels, {torch.get_num_threads()} threads"}
    for number in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(number)
        devices[f"cuda:{number}"] = f"{gpu.name}, compute capability {gpu.major}.{gpu.minor}"
    print("".join(f"{device}: {text}\n" for device, text in devices.items()), flush=True)

    torch.manual_seed(0)
    # Convolutions would otherwise keep only ten bits on a GPU.
    torch.backends.cudnn.allow_tf32 = False
    rows = [_row(case, device) for case in cases(side) for device in devices]
    rows.sort(key=lambda row: row[1])
    print(format_table([_HEAD, *rows], "<<>>>><"))
    failures = sum(row[-1] != "ok" for row in rows)
    print("\nDifferences are from float64 on the CPU. They and the times include the gradients.")
    print(f"{failures} of {len(rows)} FAILED." if failures else f"All {len(rows)} passed.")
    return int(failures > 0)
