"""Registers a real image pair by optimising a flow, from coarse to fine."""

import torch
import torch.nn.functional as F
from tqdm import tqdm

import gridwarp
from pictures import parse_arguments, save_panels, stereo_pair

arguments = parse_arguments("registration", steps=150)
left, right, disparity = stereo_pair()
scales = (32, 16, 8, 4, 2)

flow = torch.zeros(1, 2, 1, 1)
with tqdm(total=len(scales) * arguments.steps) as progress:
    for scale in scales:
        fixed, moving = F.avg_pool2d(left, scale), F.avg_pool2d(right, scale)
        flow = 2 * gridwarp.resize(flow.detach(), list(fixed.shape[2:]), "linear", "half_pixel")
        optimiser = torch.optim.Adam([flow.requires_grad_()], lr=0.05)
        for _ in range(arguments.steps):
            mismatch = (
                (gridwarp.warp_flow(moving, flow, padding_mode="border") - fixed).abs().mean()
            )
            roughness = flow.diff(dim=2).abs().mean() + flow.diff(dim=3).abs().mean()
            optimiser.zero_grad()
            (mismatch + 0.1 * roughness).backward()
            optimiser.step()
            progress.update()

flow = scales[-1] * gridwarp.resize(flow.detach(), list(left.shape[2:]), "linear", "half_pixel")
warped = gridwarp.warp_flow(right, flow, padding_mode="border")
print(f"Error: {(right - left).abs().mean():.4f} before, {(warped - left).abs().mean():.4f} after")
miss = (flow[0, 0] + disparity)[disparity.isfinite()].abs().median()
print(f"Median distance from the measured disparity: {miss:.2f} pixels")
panels = {"fixed": left, "moving, registered": warped, "disparity found": -flow[0, 0]}
save_panels(arguments.output, {**panels, "disparity measured": disparity})
