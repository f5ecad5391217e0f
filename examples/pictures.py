"""What the examples share: their arguments, their data, and writing a picture."""

import argparse
from collections.abc import Mapping
from pathlib import Path

import torch
from matplotlib.figure import Figure
from skimage import data
from torch import Tensor


def parse_arguments(name: str, steps: int | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--output", type=Path, default=Path("out", f"{name}.png"))
    if steps is not None:
        parser.add_argument("--steps", type=int, default=steps)
    return parser.parse_args()


def stereo_pair() -> tuple[Tensor, Tensor, Tensor]:
    """Middlebury's motorcycle: two (1, 3, H, W) views, and the left one's (H, W) disparity."""
    left, right, disparity = map(torch.from_numpy, data.stereo_motorcycle())
    left, right = (view.permute(2, 0, 1)[None].contiguous() / 255 for view in (left, right))
    return left, right, disparity


def save_panels(path: Path, panels: Mapping[str, Tensor], columns: int = 2) -> None:
    """A panel is (1, 3, H, W) in [0, 1], or (H, W)."""
    rows = -(-len(panels) // columns)
    height, width = next(iter(panels.values())).shape[-2:]
    figure = Figure(
        figsize=(10, rows * (10 / columns * height / width + 0.4)), layout="constrained"
    )
    for number, (title, panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title)
        pixels = panel[0].permute(1, 2, 0).clamp(0, 1) if panel.dim() == 4 else panel
        axes.imshow(pixels.detach(), cmap="magma")
        axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")
