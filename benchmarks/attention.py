"""Deformable attention against that of transformers: alone, and in whole models."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.models.mask2former.modeling_mask2former import multi_scale_deformable_attention

import gridwarp
from attention_calls import cases, fused, on_levels
from limits import peak_and_kept_bytes, scratch_megabytes
from measure import Call, Table, compare, speedup, with_backward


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


def randomise_sampling(model: torch.nn.Module) -> None:
    """As initialised, all queries have the same weights and offsets, which are whole pixels."""
    for name, parameter in model.named_parameters():
        if "sampling_offsets." in name or "attention_weights." in name:
            parameter.data += (0.3 if name.endswith("bias") else 0.05) * torch.randn_like(parameter)


def detectors() -> Iterator[tuple[str, Any]]:
    torch.manual_seed(0)
    resnet50 = transformers.ResNetConfig(out_indices=[2, 3, 4])
    config = transformers.DeformableDetrConfig(backbone_config=resnet50)
    yield "Deformable DETR", transformers.DeformableDetrForObjectDetection(config)
    yield (
        "Mask2Former",
        transformers.Mask2FormerForUniversalSegmentation(transformers.Mask2FormerConfig()),
    )


def predict(model: Any, image: Tensor) -> tuple[Tensor, ...]:
    result = model(image)
    if "logits" in result:
        return result.logits, result.pred_boxes
    return result.class_queries_logits, result.masks_queries_logits


def infer(model: Any, image: Tensor) -> tuple[Tensor, ...]:
    with torch.no_grad():
        return predict(model.eval(), image)


def train(model: Any, image: Tensor) -> Tensor:
    torch.manual_seed(0)  # for dropout
    loss = torch.stack([part.square().mean() for part in predict(model.train(), image)]).sum()
    loss.backward()
    model.zero_grad()
    return loss


def patched(call: Call) -> object:
    with gridwarp.patch(transformers=True):
        return call()


def whole_models() -> None:
    table = Table(
        "Whole models",
        "model",
        "step",
        "unpatched",
        "patched",
        "speed-up",
        "peak MB, unpatched",
        "patched",
    )
    for name, model in detectors():
        randomise_sampling(model)
        for step, run, size in (("inference", infer, (800, 1066)), ("training", train, (512, 672))):
            call = partial(run, model, torch.randn(1, 3, *size))
            calls = {"stock": call, "gridwarp": partial(patched, call)}
            times = compare(name, calls, rounds=5)
            peaks = (peak_and_kept_bytes(call)[0] >> 20 for call in calls.values())
            table.add(
                name, f"{step} at {size[0]}×{size[1]}", *times.values(), speedup(times), *peaks
            )
