"""Warps the right view of a stereo pair onto the left one by its measured disparity."""

import statistics
import timeit
from functools import partial

import torch
import torch.nn.functional as F

import gridwarp
from pictures import parse_arguments, save_panels, stereo_pair

arguments = parse_arguments("stereo")
left, right, disparity = stereo_pair()
height, width = disparity.shape

# An unknown disparity is not finite, and so samples the padding.
grid = gridwarp.affine_grid(torch.eye(2, 3)[None], list(left.shape))
grid[..., 0] -= 2 * disparity / width
known = grid[0, ..., 0].abs() < 1

calls = {
    "F.grid_sample": partial(F.grid_sample, right, grid, align_corners=False),
    "gridwarp.grid_sample": partial(gridwarp.grid_sample, right, grid, align_corners=False),
}
rounds = [[timeit.timeit(call, number=5) / 5 for call in calls.values()] for _ in range(15)]
print(f"{width}×{height}, {known.float().mean():.0%} of the pixels known")
print(f"{'no warp':22} mean error {(right - left)[..., known].abs().mean():.4f}")
for (name, call), seconds in zip(calls.items(), zip(*rounds, strict=True), strict=True):
    error = (call() - left)[..., known].abs().mean()
    print(f"{name:22} mean error {error:.4f} in {statistics.median(seconds) * 1e3:.2f} ms")

warped = calls["gridwarp.grid_sample"]()
panels = {"left view": left, "right view": right, "right view, warped onto the left": warped}
save_panels(arguments.output, {**panels, "error": (warped - left)[0].abs().mean(0) * known})
