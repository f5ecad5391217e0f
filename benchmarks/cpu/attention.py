"""Deformable attention against that of transformers."""

from functools import partial

import torch
from transformers.models.mask2former.modeling_mask2former import multi_scale_deformable_attention

from benchmarks.attention_calls import cases, fused, on_levels
from benchmarks.cpu.limits import scratch_megabytes
from benchmarks.measure import Call, Table, compare, speedup, with_backward


def alone() -> None:
    table = Table(
        "Deformable attention", "case", "pass", "transformers", "gridwarp", "speed-up", "extra MB"
    )
    functions = {"stock": on_levels(multi_scale_deformable_attention), "gridwarp": fused}
    for name, tensors in cases():
        grad = torch.randn_like(fused(*tensors))
        passes: dict[str, dict[str, Call]] = {
            "forward": {key: partial(f, *tensors) for key, f in functions.items()},
            "with backward": {key: with_backward(f, tensors, grad) for key, f in functions.items()},
        }
        for kind, calls in passes.items():
            times = compare(name, calls, turn=0.1)
            table.add(
                name, kind, *times.values(), speedup(times), scratch_megabytes(calls["gridwarp"])
            )
