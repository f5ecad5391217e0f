"""Inputs that are hard for a fast path, each beside a call that it should keep up with."""

from collections.abc import Iterator
from functools import partial

import cv2
import torch

import gridwarp
from benchmarks.cpu.peers import PAUSE, turn_in_pixels
from benchmarks.cpu.stock import SAMPLERS
from benchmarks.measure import Call, Table, both_ways, check, interleave
from benchmarks.workloads import HD, flow, identity, scattered

# A name, what it is compared with, and the two calls.
Row = tuple[str, str, Call, Call]


def quarter_turns() -> Iterator[Row]:
    for sides in ((1024, 1040), (2048, 2064)):
        hard, easy = (
            both_ways(
                gridwarp.grid_sample,
                torch.randn(1, 3, n, n),
                identity(1, (n, n)).flip(-1) * torch.tensor([-1.0, 1]),
            )
            for n in sides
        )
        for way in hard:
            yield f"a quarter turn of 3×{sides[0]}²{way}", f"{sides[1]}²", hard[way], easy[way]


def noisy_flows() -> Iterator[Row]:
    image, smooth = torch.randn(2, 3, 500, 500), identity(2, (500, 500))
    noisy = smooth + (torch.rand_like(smooth) - 0.5) * 8 / 500
    for mode in ("nearest", "bilinear"):
        sample = partial(gridwarp.grid_sample, mode=mode)
        hard, easy = (both_ways(sample, image, grid) for grid in (noisy, smooth))
        for way in hard:
            yield f"two pixels of noise, {mode}{way}", "none", hard[way], easy[way]


def circular() -> Iterator[Row]:
    for mode in ("bilinear", "bicubic"):
        tensors = torch.randn(64, 16, 8, 8), scattered(64, 8, 8, 2)
        hard, easy = (
            both_ways(partial(gridwarp.grid_sample, mode=mode, padding_mode=padding), *tensors)
            for padding in ("circular", "border")
        )
        for way in hard:
            yield f"`circular` on 64×16×8×8, {mode}{way}", "`border`", hard[way], easy[way]


def against_stock() -> Iterator[Row]:
    points, image = scattered(1, 512, 512, 2), torch.randn(1, 1, 256, 256)
    ours, stock = (partial(SAMPLERS[name], align_corners=False) for name in ("gridwarp", "stock"))

    def row(name: str, way: str, *tensors: torch.Tensor, **options: str) -> Row:
        calls = (both_ways(partial(f, **options), *tensors)[way] for f in (ours, stock))
        return name + way, "stock", *calls

    line = torch.randn(1, 1, 1, 4096)
    filled = both_ways(partial(ours, padding_mode="constant", fill=1.0), line, points)
    way = ", with backward"
    yield (
        "a fill on an image one pixel high" + way,
        "stock",
        filled[way],
        both_ways(stock, line, points)[way],
    )
    for way in filled:
        outside = {"mode": "bicubic", "padding_mode": "border"}
        yield row(
            "cubic `border` outside a NaN image", way, image * torch.nan, points + 3, **outside
        )
    for scale in (1e6, 1e30):
        far = points * scale
        yield row(f"`reflection` {scale:g} images away", "", image, far, padding_mode="reflection")
    # A volume, since stock's bfloat16 kernel for large images writes outside them.
    large = torch.randn(1, 8, 100, 100, 100).bfloat16(), scattered(1, 1, 10, 10, 3).bfloat16()
    yield row("bfloat16, 100 points on 8×100³", ", with backward", *large)


def portable_float64() -> Iterator[Row]:
    best = gridwarp.build_info()["instruction_set"]
    tensors = torch.randn(2, 1, 512, 512).double(), flow(2, (512, 512), 3).double()
    ours, stock = (
        both_ways(partial(SAMPLERS[name], align_corners=False), *tensors)
        for name in ("gridwarp", "stock")
    )
    gridwarp.set_instruction_set("portable")
    for way in ours:
        yield f"portable float64 on one channel{way}", "stock", ours[way], stock[way]
    gridwarp.set_instruction_set(best)


def frames() -> Iterator[Row]:
    cv2.setNumThreads(torch.get_num_threads())
    matrix = turn_in_pixels()
    for name, channels in (("RGB", 3), ("mask", 1)):
        pixels = torch.randint(256, (*HD, channels), dtype=torch.uint8)
        image = pixels.permute(2, 0, 1)[None]
        warp = partial(gridwarp.warp_affine, image, pixel_coords=True, channels_last=True)
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        theirs = partial(cv2.warpAffine, pixels.numpy(), matrix.numpy(), HD[::-1], flags=flags)
        ours = partial(warp, matrix[None], mode="nearest")
        check(name, ours()[0].permute(1, 2, 0).squeeze(), torch.as_tensor(theirs()))
        yield f"nearest `warp_affine`, 1080p uint8 {name}", "OpenCV", ours, theirs
        for mode in ("nearest", "linear"):
            double, single = (partial(warp, m[None], mode=mode) for m in (matrix.double(), matrix))
            yield f"the same, {mode}, with a float64 matrix", "float32", double, single


KINDS = (quarter_turns, noisy_flows, circular, against_stock, portable_float64, frames)


def table() -> None:
    rows = Table("Hard inputs (ms)", "input", "time", "beside", "its time", "times as long")
    torch.manual_seed(0)
    for kind in KINDS:
        for name, other, *calls in kind():
            pause = PAUSE if other == "OpenCV" else 0
            hard, easy = interleave({"hard": calls[0], "easy": calls[1]}, 15, pause=pause).values()
            rows.add(name, hard, other, easy, hard.seconds / easy.seconds)
