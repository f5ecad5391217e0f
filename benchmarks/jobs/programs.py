"""Programs for commands.py to start. The arguments are a function here, and those it takes."""

import multiprocessing
import pkgutil
import sys
from itertools import islice


def repeat(kind: str, number: str, times: str) -> None:
    """One of the whole jobs."""
    jobs = pkgutil.resolve_name(f"benchmarks.jobs.{kind}")()
    job = next(islice(jobs, int(number), None))
    for _ in range(int(times)):
        job.call()


def zoom_volume(side: int) -> None:
    import numpy as np
    from scipy import ndimage

    ndimage.zoom(np.ones((side,) * 3, np.float32), 1.2, order=1)


def warp_image(side: int) -> None:
    import torch

    image, theta = torch.ones(1, 3, side, side), torch.eye(2, 3)[None]
    grid = torch.nn.functional.affine_grid(theta, image.shape, align_corners=False)
    torch.nn.functional.grid_sample(image, grid, align_corners=False)


def pool(workers: str, function: str, side: str, calls: str) -> None:
    """Each worker has as many threads as the machine has cores, as is torch's default."""
    with multiprocessing.get_context("spawn").Pool(int(workers)) as processes:
        processes.map(globals()[function], [int(side)] * int(calls))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
