"""Fits a grid to the signed distance from a curve, knowing only points on that curve.

The loss holds the field's spatial gradient, so training takes second derivatives of the sampler.
"""

import torch
from torch import Tensor
from tqdm import trange

import gridwarp
from pictures import parse_arguments, save_panels

arguments = parse_arguments("feature_grid", steps=600)
torch.manual_seed(0)
angle = torch.linspace(0, 2 * torch.pi, 500)
curve = (0.55 + 0.12 * (5 * angle).cos())[:, None] * torch.stack([angle.cos(), angle.sin()], 1)


def lattice(side: int) -> Tensor:
    return gridwarp.affine_grid(torch.eye(2, 3)[None], [1, 1, side, side], True)[0]


# It starts as a circle, with the wrong slope.
features = (0.3 * (lattice(32).norm(dim=-1) - 0.55))[None, None].requires_grad_()


def field(points: Tensor) -> tuple[Tensor, Tensor]:
    """The value at each point, and the length of its gradient."""
    points = points.detach().requires_grad_()
    # Only this cubic reproduces a straight slope.
    values = gridwarp.grid_sample(
        features, points[None], "cubic", "border", True, cubic_coeff_a=-0.5
    )[0, 0]
    (gradient,) = torch.autograd.grad(values.sum(), points, create_graph=True)
    return values, gradient.norm(dim=-1)


optimiser = torch.optim.Adam([features], lr=3e-3)
for _ in trange(arguments.steps):
    off_curve = field(curve)[0].abs().mean()
    off_slope = (field(1.9 * torch.rand(8000, 2) - 0.95)[1] - 1).square().mean()
    bending = sum(features.diff(2, dim).square().mean() for dim in (2, 3))
    optimiser.zero_grad()
    (off_curve + 0.1 * off_slope + 100 * bending).backward()
    optimiser.step()

print(f"Mean distance on the curve {off_curve:.4f}, mean squared slope error {off_slope:.4f}")
values, slopes = field(0.95 * lattice(256))
save_panels(
    arguments.output, {"distance from the curve": values.abs(), "length of the gradient": slopes}
)
