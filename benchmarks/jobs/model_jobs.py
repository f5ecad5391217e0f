"""Steps of full-size models with random weights, and of two optimisations of a field."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
import transformers
from torch import Tensor

import gridwarp
from benchmarks.jobs.job import Job
from benchmarks.workloads import BRAIN, HALF_BRAIN
from tests.support.models import randomise_sampling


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


def detector_jobs(name: str, model: Any) -> Iterator[Job]:
    randomise_sampling(model)
    for step, run, size in (("inference", infer, (800, 1066)), ("training", train, (512, 672))):
        call = partial(run, model, torch.randn(1, 3, *size))
        yield Job(f"{name} {step}", call)


def deformable_detr() -> Iterator[Job]:
    resnet50 = transformers.ResNetConfig(out_indices=[2, 3, 4])
    config = transformers.DeformableDetrConfig(backbone_config=resnet50)
    return detector_jobs("Deformable DETR", transformers.DeformableDetrForObjectDetection(config))


def mask2former() -> Iterator[Job]:
    model = transformers.Mask2FormerForUniversalSegmentation(transformers.Mask2FormerConfig())
    return detector_jobs("Mask2Former", model)


class ModulatedConvolution(torchvision.ops.DeformConv2d):
    """DCNv2, in place of a 3×3 convolution. Its offsets are about a pixel."""

    def __init__(self, plain: torch.nn.Conv2d) -> None:
        super().__init__(plain.in_channels, plain.out_channels, 3, plain.stride, 1, bias=False)
        self.shifts = torch.nn.Conv2d(plain.in_channels, 27, 3, plain.stride, 1)
        torch.nn.init.normal_(self.shifts.bias)

    def forward(self, input: Tensor) -> Tensor:
        offset, mask = self.shifts(input).split([18, 9], 1)
        return super().forward(input, offset, mask.sigmoid())


def deformable_resnet() -> Iterator[Job]:
    """As in the paper, the last three stages are deformable."""
    model = torchvision.models.resnet50()
    for block in (*model.layer2, *model.layer3, *model.layer4):
        block.conv2 = ModulatedConvolution(block.conv2)
    large, small = torch.randn(1, 3, 800, 1066), torch.randn(1, 3, 512, 672)

    def step() -> Tensor:
        loss = model.train()(small).square().mean()
        loss.backward()
        model.zero_grad()
        return loss

    name = "ResNet-50 with DCNv2"
    yield Job(f"{name}, inference", torch.no_grad()(lambda: model.eval()(large)))
    yield Job(f"{name}, training", step)


def raft() -> Iterator[Job]:
    model = torchvision.models.optical_flow.raft_large().eval()
    frames = torch.rand(2, 1, 3, 368, 496)
    yield Job("RAFT inference", torch.no_grad()(lambda: model(*frames)[-1]))


def optimiser_step(
    loss_of: Callable[[], Tensor], leaves: list[Tensor]
) -> Callable[[], tuple[Tensor, ...]]:
    """With a rate of zero, every step does the same work and gives the same gradients."""
    optimiser = torch.optim.Adam(leaves, lr=0.0)

    def step() -> tuple[Tensor, ...]:
        optimiser.zero_grad()
        loss = loss_of()
        loss.backward()
        optimiser.step()
        return loss, leaves[0].grad

    return step


def registration() -> Iterator[Job]:
    """VoxelMorph's way: a velocity at half size, seven squarings, and a warp at full size."""
    fixed, moving = gridwarp.resize(torch.randn(2, 1, 20, 24, 28), BRAIN, "cubic").split(1)
    velocity = gridwarp.resize(torch.randn(1, 3, 5, 6, 7), HALF_BRAIN, "cubic").requires_grad_()
    lattices = {
        size: torch.stack(torch.meshgrid([torch.arange(float(n)) for n in size], indexing="ij"))
        for size in (HALF_BRAIN, BRAIN)
    }

    def stock_warp(image: Tensor, flow: Tensor) -> Tensor:
        size = tuple(flow.shape[2:])
        pixels = (lattices[size] + flow).movedim(1, -1)
        grid = pixels * (2 / (torch.tensor(size) - 1)) - 1
        return F.grid_sample(image, grid.flip(-1), padding_mode="border", align_corners=True)

    def loss(warp: Callable[..., Tensor], interpolate: Callable[..., Tensor]) -> Tensor:
        flow = velocity / 2**7
        for _ in range(7):
            flow = flow + warp(flow, flow)
        flow = interpolate(2 * flow, BRAIN, mode="trilinear", align_corners=True)
        roughness = sum(velocity.diff(dim=axis).square().mean() for axis in (2, 3, 4))
        return F.mse_loss(warp(moving, flow), fixed) + 0.01 * roughness

    before = optimiser_step(partial(loss, stock_warp, F.interpolate), [velocity])
    warp_flow = partial(gridwarp.warp_flow, padding_mode="border", indexing="ij")
    after = optimiser_step(partial(loss, warp_flow, gridwarp.interpolate), [velocity])
    yield Job("Diffeomorphic registration step", before, after)


def triplane() -> Iterator[Job]:
    """EG3D's sizes: three planes of 32×256², a decoder of 64 units, and 64² rays of 48 samples."""
    planes = (0.1 * torch.randn(3, 32, 256, 256)).requires_grad_()
    decoder = torch.nn.Sequential(
        torch.nn.Linear(32, 64), torch.nn.Softplus(), torch.nn.Linear(64, 4)
    )
    starts, ends = 2 * torch.rand(2, 4096, 1, 3) - 1
    points, colours = starts.lerp(ends, torch.linspace(0, 1, 48)[:, None]), torch.rand(4096, 3)

    def loss() -> Tensor:
        grids = torch.stack([points[..., pair] for pair in ([0, 1], [0, 2], [1, 2])])
        features = F.grid_sample(planes, grids, align_corners=False).mean(0).movedim(0, -1)
        density, colour = decoder(features).split([1, 3], -1)
        depth = F.softplus(density) / 12
        weights = (depth - depth.cumsum(1)).exp() * (1 - (-depth).exp())
        return F.mse_loss((weights * colour.sigmoid()).sum(1), colours)

    yield Job("Tri-plane training step", optimiser_step(loss, [planes, *decoder.parameters()]))
