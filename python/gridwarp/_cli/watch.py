"""In a process of `check`: the program gets the original's results, and gridwarp runs beside it."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame
from torch.compiler import is_compiling

from _gridwarp.redirect import Function
from _gridwarp.waiting import pays_to_load

from .._loader import _C
from .._patch import registry, targets
from .._patch.targets import REFUSALS, is_observed
from .difference import TOTAL, Difference, as_tensors, difference
from .ledger import Entry
from .trial import Outcome, clock, kind_of, on_side, thread, try_call, uses_gpu

_TRIALS = 3
_LONGEST_REASON = 80


class _Process:
    folder = ""
    # Without torch, `run` would wait with the originals for a while, and then spend `loading`.
    is_waiting = False
    waited = loading = 0.0
    library: torch.library.Library


_process = _Process()
_entries: dict[Hashable, Entry] = {}


@contextmanager
def _own_work(entry: Entry) -> Iterator[None]:
    start = clock()
    try:
        yield
    finally:
        seconds = clock() - start
        thread.overhead += seconds
        entry.overhead += seconds


def _entry(function: str, kind: Hashable) -> Entry:
    caller = f"{os.getpid()} {threading.get_ident()}"
    if (key := (caller, function, kind)) not in _entries:
        _entries[key] = Entry(function, caller, monotonic())
    return _entries[key]


def _book(entry: Entry, seconds: float, calls: int = 1) -> None:
    with _own_work(entry):
        entry.calls, entry.seconds = entry.calls + calls, entry.seconds + seconds
        if entry.taken and _process.is_waiting:
            if pays_to_load(_process.waited, seconds):
                _process.is_waiting, entry.loading = False, _process.loading
            else:
                _process.waited += seconds
                entry.early_calls += calls
                entry.early_seconds += seconds
        entry.end = monotonic()
        entry.save(_process.folder)


def _compare(entry: Entry, ours: Outcome, original: Outcome) -> None:
    pairs = zip(ours.tensors, original.tensors, strict=True)
    same_types = all(a is None or b is None or a.dtype == b.dtype for a, b in pairs)
    found = difference(ours.tensors, original.tensors) if same_types else TOTAL
    entry.difference = found.worst_with(Difference(*entry.difference))
    entry.taken.append((original.seconds, ours.seconds))


def _watch_backward(result: Tensor, numbers: range, entry: Entry) -> None:
    """Times the nodes that the original recorded, which are those with these sequence numbers."""
    start = 0.0

    def before(gradients: Any) -> None:
        nonlocal start
        start = clock()

    def after(calls: int, *gradients: Any) -> None:
        _book(entry, clock() - start, calls)

    nodes: list[Any] = [result.grad_fn]
    for node in nodes:
        if node is not None and node._sequence_nr() in numbers and __name__ not in node.metadata:
            node.metadata[__name__] = True
            node.register_prehook(before)
            node.register_hook(partial(after, int(node is nodes[0])))
            nodes += [earlier for earlier, _ in node.next_functions]


def _is_within_original() -> bool:
    node: Any = torch._C._current_autograd_node()
    return thread.side == "original" or (
        thread.side is None and node is not None and __name__ in node.metadata
    )


def _call(name: str, original: Function, attempt: Function, arguments: Any, keywords: Any) -> Any:
    kind = *map(kind_of, arguments), *((key, kind_of(value)) for key, value in keywords.items())
    entry, backward = (_entry(function, kind) for function in (name, f"{name} backward"))
    ours: list[Outcome] = []
    we_raise = False
    if len(entry.taken) + len(entry.left) < _TRIALS:
        with _own_work(entry):
            try:
                tried = try_call("ours", attempt, arguments, keywords)
            except Exception as error:
                tried, we_raise = f"raises {type(error).__name__}", True
            if isinstance(tried, str):
                entry.left.append(tried[:_LONGEST_REASON])
            else:
                ours = tried
    # The parts of a call that is left may be taken, and so are watched.
    is_taken = bool(ours or entry.taken)
    first_node, start = torch.autograd._get_sequence_nr(), clock()
    try:
        with on_side("original" if is_taken else None):
            result = original(*arguments, **keywords)
    except REFUSALS:
        entry.difference = TOTAL if ours else entry.difference
        _book(entry, clock() - start)
        raise
    seconds, nodes = clock() - start, range(first_node, torch.autograd._get_sequence_nr())
    with _own_work(entry):
        if we_raise:
            entry.difference = TOTAL
        if ours:
            _compare(entry, ours[0], Outcome(as_tensors(result), seconds))
        if len(ours) > 1:
            theirs: Any = try_call("original", original, arguments, keywords)
            _compare(backward, ours[1], theirs[1])
        if backward.taken and isinstance(result, Tensor):
            _watch_backward(result, nodes, backward)
    _book(entry, seconds)
    return result


def _watched(name: str, original: Function, attempt: Function) -> Function:
    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        if is_compiling() or is_observed() or _is_within_original():
            return original(*arguments, **keywords)
        if uses_gpu() and torch.cuda.is_current_stream_capturing():
            return original(*arguments, **keywords)
        if thread.side is None:
            return _call(name, original, attempt, arguments, keywords)
        result = attempt(*arguments, **keywords)
        return original(*arguments, **keywords) if isinstance(result, str) else result

    return stand_in


def _watched_function(original: Function, attempt: Function) -> Function:
    library = original.__globals__["__name__"].partition(".")[0]
    return _watched(f"{library}.{original.__qualname__}", original, attempt)


def _watched_kernel(name: str, original: Any, ours: Any) -> Callable[..., Any]:
    def attempt(keys: Any, *arguments: Any) -> Any:
        result = ours.call_boxed(keys, *arguments)
        if name.startswith("grid_sampler") and name.endswith("backward"):
            result = [r if wanted else None for r, wanted in zip(result, arguments[6], strict=True)]
        return _C.why_left() or result

    stand_in = _watched(f"torch.{name}", original.call_boxed, attempt)

    def kernel(*arguments: Any) -> Any:
        return stand_in(*arguments)

    # Otherwise torch.compile would take it for the program's code.
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(kernel.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return kernel


def begin(names: list[str], folder: str, start: float, brought_torch: bool) -> None:
    """Patches the targets in `names`. Loading gridwarp began at `start`."""
    _process.folder = folder
    targets.stand_in_for = _watched_function
    operators = _C.overrides("grid_sample" in names, "interpolate" in names, "cuda" in names)
    originals = [torch.library.get_kernel(f"aten::{name}", key) for name, key in operators]
    registry.acquire_all(names)
    _process.library = torch.library.Library("aten", "IMPL")
    for (name, key), original in zip(operators, originals, strict=True):
        kernel = _watched_kernel(name, original, torch.library.get_kernel(f"aten::{name}", key))
        _process.library.impl(name, kernel, key, with_keyset=True, allow_override=True)

    entry = _entry("", ())
    entry.start, entry.overhead = start, monotonic() - start
    if brought_torch:
        _process.is_waiting, _process.loading = True, entry.overhead
    else:
        entry.loading = entry.overhead
    _book(entry, 0, calls=0)
