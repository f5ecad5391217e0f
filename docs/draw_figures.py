"""Draws the pictures of porting.md with gridwarp."""

from pathlib import Path

import torch
from matplotlib.figure import Figure
from skimage import data

import gridwarp

HERE = Path(__file__).parent


def draw_paddings() -> None:
    image = torch.from_numpy(data.chelsea()[::3, 75:375:3]).permute(2, 0, 1)[None]
    zoom_out = 2.5 * torch.eye(2, 3)[None]
    figure = Figure(figsize=(10, 2.3), layout="constrained")
    paddings = ("zeros", "border", "reflection", "circular", "constant")
    for axes, padding in zip(figure.subplots(1, 5), paddings, strict=True):
        fill = [70.0, 130.0, 180.0] if padding == "constant" else 0.0
        result = gridwarp.warp_affine(image, zoom_out, [200, 200], padding_mode=padding, fill=fill)
        axes.imshow(result[0].permute(1, 2, 0))
        axes.set_title(padding)
        axes.set_axis_off()
    figure.savefig(HERE / "padding.png", dpi=80)


def draw_alignment() -> None:
    row, grid = torch.tensor([[[10.0, 20, 30, 40]]]), torch.linspace(-1.8, 1.8, 721)
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    for axes, align in zip(figure.subplots(1, 2, sharey=True), (False, True), strict=True):
        for padding in ("zeros", "reflection"):
            values = gridwarp.grid_sample(row, grid.view(1, -1, 1), "linear", padding, align)
            axes.plot(grid, values.flatten(), label=padding)
        centres = gridwarp.affine_grid(torch.eye(2, 3)[None], [1, 1, 1, 4], align)[0, 0, :, 0]
        axes.plot(centres, row.flatten(), "ko", label="pixel centres")
        axes.axvspan(-1, 1, color="0.93")
        axes.set(title=f"align_corners={align}", xlabel="grid coordinate")
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(HERE / "align_corners.png", dpi=80)


if __name__ == "__main__":
    draw_paddings()
    draw_alignment()
