"""Small real callers of grid_sample: each gives a function and its tensors."""

from collections.abc import Callable
from functools import partial

import kornia
import monai
import torch
import torchvision
import transformers
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

import gridwarp

Caller = tuple[Callable[..., Tensor], list[Tensor]]


def deformable_detr() -> Caller:
    backbone = transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[16, 32, 32, 64], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.DeformableDetrConfig(
        backbone_config=backbone, encoder_layers=2, decoder_layers=2, num_queries=100
    )
    model = transformers.DeformableDetrModel(config).eval()
    # As initialised, every sample lies on a pixel's centre, where the slope jumps.
    for name, parameter in model.named_parameters():
        if "sampling_offsets.bias" in name:
            parameter.data += torch.rand_like(parameter)
    return lambda image: model(image).last_hidden_state, [torch.rand(1, 3, 256, 256)]


def raft() -> Caller:
    model = torchvision.models.optical_flow.raft_small().eval()
    return lambda a, b: model(a, b, num_flow_updates=4)[-1], list(torch.rand(2, 1, 3, 192, 256))


def photos() -> Tensor:
    return gridwarp.resize(torch.rand(4, 3, 32, 32), [512, 512], "cubic")


def torchvision_affine() -> Caller:
    settings = {"angle": 20.0, "translate": [3, 5], "scale": 1.1, "shear": [4.0, 0.0]}
    return partial(transforms.affine, interpolation=2, **settings), [photos()]


def torchvision_perspective() -> Caller:
    coefficients = [1.1, 0.1, -9, -0.05, 0.9, 14, 1e-4, 2e-4]
    return lambda x: transforms.perspective(x, None, None, coefficients=coefficients), [photos()]


def torchvision_elastic() -> Caller:
    return transforms.elastic, [photos(), 0.01 * torch.randn(1, 512, 512, 2)]


def kornia_warp_perspective() -> Caller:
    matrix = torch.tensor([[1.1, 0.1, -9], [-0.05, 0.9, 14], [1e-4, 2e-4, 1]]).repeat(4, 1, 1)
    return partial(kornia.geometry.warp_perspective, dsize=(512, 512)), [photos(), matrix]


def kornia_remap() -> Caller:
    y, x = torch.meshgrid(torch.arange(512.0), torch.arange(512.0), indexing="ij")
    return kornia.geometry.remap, [photos(), *(at + torch.randn(4, 512, 512) for at in (x, y))]


def monai_warp() -> Caller:
    return monai.networks.blocks.Warp(), [torch.rand(1, c, 96, 96, 96) for c in (1, 3)]


CALLERS = [
    deformable_detr,
    raft,
    torchvision_affine,
    torchvision_perspective,
    torchvision_elastic,
    kornia_warp_perspective,
    kornia_remap,
    monai_warp,
]
