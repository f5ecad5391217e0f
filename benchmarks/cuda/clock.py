"""Timing on a GPU."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch

from benchmarks.measure import Call, Timing, interleave

# The mock GPU sets it, as it can run only a few tiny calls.
IS_TINY = os.environ.get("TINY") == "1"
ROUNDS, TURN = (2, 0.0) if IS_TINY else (5, 0.005)
# A graph's own launch takes about as long as a small kernel, so it holds several calls.
CALLS_PER_GRAPH = 1 if IS_TINY else 10


@dataclass
class Contender:
    call: Call
    # Entered around all the timed calls together, so that it costs the contender nothing.
    setting: Callable[[], AbstractContextManager] = nullcontext

    def __call__(self) -> None:
        with self.setting():
            self.call()


def event_seconds(call: Call, repeats: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / repeats


def captured(contender: Contender) -> Call:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with contender.setting():
        # Compiling and loading kernels cannot be captured.
        with torch.cuda.stream(stream):
            contender.call()
        with torch.cuda.graph(graph, stream=stream):
            for _ in range(CALLS_PER_GRAPH):
                contender.call()
    return graph.replay


def eager(contenders: Mapping[str, Contender]) -> dict[str, Timing]:
    """As Python makes the calls, which takes longer than a short kernel does."""

    def seconds(contender: Contender, repeats: int) -> float:
        with contender.setting():
            return event_seconds(contender.call, repeats)

    return interleave(contenders, ROUNDS, TURN, clock=seconds)


def replayed(contenders: Mapping[str, Contender]) -> dict[str, Timing]:
    """The kernels alone, replayed from a CUDA graph."""
    graphs = {name: captured(contender) for name, contender in contenders.items()}
    timings = interleave(graphs, ROUNDS, TURN, clock=event_seconds)
    return {n: t._replace(seconds=t.seconds / CALLS_PER_GRAPH) for n, t in timings.items()}
