"""Draws the pictures of porting.md and semantics.md, and the chart of performance.md."""

import math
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


def draw_antialiasing() -> None:
    x = torch.linspace(-1, 1, 512)
    # Its rings are two pixels apart in the corners.
    zone_plate = torch.cos(math.pi * 128 / math.sqrt(2) * (x**2 + x[:, None] ** 2))
    images = {
        "brick": torch.from_numpy(data.brick()),
        "zone plate": (127.5 * (1 + zone_plate)).byte(),
    }
    cos, sin = (1.3 * f(math.radians(25)) for f in (math.cos, math.sin))
    theta = torch.tensor([[[cos, -sin, 0], [sin, cos, 0]]])
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    panels = iter(figure.subplots(1, 4))
    for name, image in images.items():
        for antialias in (False, True):
            result = gridwarp.warp_affine(
                image[None, None], theta, [120, 120], "bicubic", antialias=antialias
            )
            axes = next(panels)
            axes.imshow(result[0, 0], cmap="gray", vmin=0, vmax=255, interpolation="nearest")
            axes.set_title(f"{name}, {'antialiased' if antialias else 'plain'}")
            axes.set_axis_off()
    figure.savefig(HERE / "antialias.png", dpi=100)


def speed_table(heading: str) -> list[list[str]]:
    """The cells of the first table under a heading, so that the chart shows what the page says."""
    section = (HERE / "performance.md").read_text().split(f"## {heading}\n")[1]
    lines = section[section.index("\n|") :].strip().split("\n\n")[0].splitlines()
    return [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines[2:]]


def draw_speeds() -> None:
    jobs, workloads = speed_table("Whole jobs"), speed_table("`grid_sample`")
    panels = [
        (
            "Whole jobs, under gridwarp run unless stated",
            [row[0] for row in jobs],
            {"": [row[3] for row in jobs]},
        ),
        (
            "grid_sample alone, against stock",
            [row[0] for row in workloads],
            {
                "forward": [row[4] for row in workloads],
                "with backward": [row[7] for row in workloads],
            },
        ),
    ]
    figure = Figure(figsize=(12, 5.4), layout="constrained")
    for axes, (title, names, series) in zip(
        figure.subplots(1, 2, sharex=True), panels, strict=True
    ):
        height = 0.8 / len(series)
        for number, (label, cells) in enumerate(series.items()):
            ratios = [float(cell.removesuffix("×")) for cell in cells]
            places = [row - 0.4 + (number + 0.5) * height for row in range(len(names))]
            bars = axes.barh(places, [ratio - 1 for ratio in ratios], height, left=1, label=label)
            axes.bar_label(bars, [f"{ratio:.1f}×" for ratio in ratios], padding=2, fontsize=7.5)
        axes.set_xscale("log")
        axes.set_xticks([1, 3, 10, 30], ["1×", "3×", "10×", "30×"])
        axes.set_yticks(range(len(names)), names)
        axes.set(title=title, xlabel="times faster on the CPU", ymargin=0.01)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlim(left=1, right=1.5 * axes.get_xlim()[1])
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(HERE / "speed.png", dpi=100)


if __name__ == "__main__":
    draw_paddings()
    draw_alignment()
    draw_antialiasing()
    draw_speeds()
