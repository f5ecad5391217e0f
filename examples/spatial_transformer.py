"""Trains a spatial transformer to find and straighten scikit-learn's digits on a larger canvas."""

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from tqdm import trange

import gridwarp
from pictures import parse_arguments, save_panels

arguments = parse_arguments("spatial_transformer", steps=1500)
torch.manual_seed(0)
digits = load_digits()
images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
labels = torch.tensor(digits.target)
TRAINING, CANVAS, GLIMPSE = 1500, 24, 12


def misplaced(batch: Tensor) -> Tensor:
    angle, x, y = 1.2 * torch.rand(3, len(batch)) - 0.6
    cos, sin = 1.8 * angle.cos(), 1.8 * angle.sin()
    theta = torch.stack([cos, -sin, x, sin, cos, y], 1).view(-1, 2, 3)
    return gridwarp.warp_affine(batch, theta, [CANVAS, CANVAS])


def perceptron(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, outputs))


locate, classify = perceptron(CANVAS**2, 6), perceptron(GLIMPSE**2, 10)
warp = gridwarp.nn.WarpAffine([GLIMPSE, GLIMPSE])


def glimpse(canvas: Tensor) -> Tensor:
    return warp(canvas, 0.7 * torch.eye(2, 3) + 0.1 * locate(canvas).view(-1, 2, 3))


optimiser = torch.optim.Adam([*locate.parameters(), *classify.parameters()], lr=3e-3)
for _ in trange(arguments.steps):
    chosen = torch.randint(TRAINING, (128,))
    loss = nn.functional.cross_entropy(classify(glimpse(misplaced(images[chosen]))), labels[chosen])
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

canvas = misplaced(images[TRAINING:])
accuracy = (classify(glimpse(canvas)).argmax(1) == labels[TRAINING:]).float().mean()
print(f"Accuracy on {len(canvas)} held-out digits: {accuracy:.1%}")
rows = {"input": canvas, "what the transformer passes on": glimpse(canvas)}
save_panels(
    arguments.output, {k: torch.cat(list(v[:12, 0]), 1) for k, v in rows.items()}, columns=1
)
