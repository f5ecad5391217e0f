"""Every model of transformers with deformable attention gives the same results patched."""

import copy
import importlib
import re
from pathlib import Path

import pytest
import torch
import transformers

import gridwarp
from tests.support.models import randomise_sampling

DEFINITION = re.compile(
    r"^(class MultiScaleDeformableAttention\(|def multi_scale_deformable_attention)", re.M
)
MODELS = sorted(
    path.parent.name
    for path in Path(transformers.__path__[0]).glob("models/*/modeling_*.py")
    if DEFINITION.search(path.read_text())
)
SHALLOW = {"encoder_layers": 1, "decoder_layers": 2, "decoder_num_layers": 2, "num_queries": 20}


def small_model(name, batch=2, **changes):
    """Returns it with its inputs. In float64, both versions choose the same best queries."""
    configuration = importlib.import_module(f"transformers.models.{name}.configuration_{name}")
    kind = next(
        kind
        for kind in vars(configuration).values()
        if getattr(kind, "model_type", "").replace("-", "_") == name
    )
    settings = {key: value for key, value in SHALLOW.items() if hasattr(kind, key)}
    side = 224 if name == "rf_detr" else 256
    inputs = {"pixel_values": torch.randn(batch, 3, side, side).double()}
    text = torch.tensor([[101, 7, 8, 1012, 102]] * batch)
    if name == "lw_detr":
        settings["projector_scale_factors"] = [2.0, 0.5]
    if name == "deformable_detr":
        settings["backbone_config"] = transformers.ResNetConfig(
            depths=[1] * 4, out_indices=[2, 3, 4]
        )
    if "grounding_dino" in name:
        settings["text_config"] = {"model_type": "bert", "num_hidden_layers": 1}
        inputs["input_ids"] = text
    if name == "oneformer":
        inputs["task_inputs"] = torch.randint(9, (batch, 77))
    if name == "omdet_turbo":
        settings["backbone_config"] = transformers.SwinConfig(depths=[1] * 4, out_indices=[2, 3, 4])
        settings["apply_layernorm_after_vision_backbone"] = False
        for part in ("classes", "tasks"):
            inputs |= {f"{part}_input_ids": text, f"{part}_attention_mask": torch.ones_like(text)}
        inputs["classes_structure"] = torch.tensor([1, 1])
    suffix = "ForObjectDetection" if name == "omdet_turbo" else "Model"
    modeling = importlib.import_module(f"transformers.models.{name}.modeling_{name}")
    model = getattr(modeling, kind.__name__.replace("Config", suffix))(kind(**settings, **changes))
    for layer in model.double().eval().modules():
        # As initialised, some backbones' features fade to nothing.
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    randomise_sampling(model)
    return model, inputs


def outputs_and_gradients(model, inputs):
    model = copy.deepcopy(model)  # OmDet-Turbo caches embeddings, with their graphs
    torch.manual_seed(0)
    outputs = [t for t in model(**inputs).values() if torch.is_tensor(t) and t.requires_grad]
    loss = sum((t * torch.randn(t.shape)).nan_to_num(0, 0, 0).sum() for t in outputs)
    leaves = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(loss, leaves, allow_unused=True)
    return [*outputs, *(gradient for gradient in gradients if gradient is not None)]


def operators_under_the_patch(model, inputs):
    expected = outputs_and_gradients(model, inputs)
    # RF-DETR resizes its position embeddings in float32.
    with gridwarp.patch(interpolate=False), torch.profiler.profile() as profile:
        actual = outputs_and_gradients(model, inputs)
    for ours, theirs in zip(actual, expected, strict=True):
        scale = theirs.nan_to_num(0, 0, 0).abs().max().item()
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-9 * (1 + scale))
    return {event.name for event in profile.events()}


def test_the_models_are_found():
    assert len(MODELS) >= 15


@pytest.mark.parametrize("name", MODELS)
def test_model(name):
    operators = operators_under_the_patch(*small_model(name))
    assert {"gridwarp::_attend", "gridwarp::_attend_backward"} <= operators
    assert not {"aten::grid_sampler", "gridwarp::_sample"} & operators


@pytest.mark.parametrize("name", ["d_fine", "rt_detr"])
def test_a_batch_of_one(name):
    """Here the gradients of torch 2.14's batch_norm depend on the strides of what it is given."""
    assert "gridwarp::_attend_backward" in operators_under_the_patch(*small_model(name, batch=1))


def test_the_discrete_method_is_left_to_transformers():
    model = small_model("rt_detr_v2", decoder_method="discrete")
    assert "gridwarp::_attend" not in operators_under_the_patch(*model)
