"""DTensor and DDP, on two gloo ranks over loopback."""

import itertools
import os
from functools import partial

import torch
import torch.distributed as dist
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import gridwarp

WHOLE = Replicate()


def check_sharded(mesh, function, shapes, placements, expected_placement):
    """With `expected_placement`, the forward pass must need no communication."""
    tensors = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    shards = [
        distribute_tensor(t.detach(), mesh, [p]).requires_grad_()
        for t, p in zip(tensors, placements, strict=True)
    ]
    with CommDebugMode() as communication:
        output = function(*shards)
    if expected_placement is not None:
        assert output.placements[0] == expected_placement
        assert communication.get_total_counts() == 0
    expected = function(*tensors)
    assert_close(output.full_tensor(), expected)
    grads = torch.autograd.grad(output.full_tensor().square().sum(), shards)
    assert_close(
        [g.full_tensor() for g in grads],
        list(torch.autograd.grad(expected.square().sum(), tensors)),
    )


def check_dtensor():
    mesh = init_device_mesh("cpu", (2,))
    check = partial(check_sharded, mesh)
    sample, splat = gridwarp.grid_sample, partial(gridwarp.splat, size=[5, 6])
    image, grid, values = (3, 4, 5, 6), (3, 7, 4, 2), (3, 4, 7, 4)
    for mode in ("bilinear", "bspline3", "bicubic"):
        sample = partial(gridwarp.grid_sample, mode=mode)
        check(sample, [image, grid], [Shard(0), Shard(0)], Shard(0))
        check(sample, [image, grid], [Shard(1), WHOLE], Shard(1))
        check(sample, [image, grid], [WHOLE, Shard(1)], Shard(2))
        check(sample, [image, grid], [WHOLE, Shard(2)], Shard(3))
    check(sample, [(1, *image[1:]), grid], [WHOLE, Shard(0)], Shard(0))
    check(sample, [image, (1, *grid[1:])], [Shard(0), WHOLE], Shard(0))
    check(sample, [image, grid], [Shard(2), Shard(3)], None)
    check(
        partial(sample, padding_mode="constant", fill=[1, 2, 3, 4]),
        [image, grid],
        [Shard(1), WHOLE],
        None,
    )
    check(splat, [values, grid], [Shard(0), Shard(0)], Shard(0))
    check(splat, [values, grid], [Shard(2), Shard(1)], dist.tensor.Partial())
    check(gridwarp.warp_flow, [image, (3, 2, 5, 6)], [WHOLE, Shard(2)], None)
    for size, dim in itertools.product(([4, 4], [3, 9]), (0, 1)):
        check(
            partial(gridwarp.warp_affine, size=size),
            [image, (3, 2, 3)],
            [Shard(dim), WHOLE if dim else Shard(0)],
            Shard(dim),
        )
        check(partial(gridwarp.resize, size=size, mode="linear"), [image], [Shard(dim)], Shard(dim))
        check(gridwarp.spline_filter, [image], [Shard(dim)], Shard(dim))
    check(
        partial(sample, mode="bspline2", padding_mode="constant", fill=[1, 2, 3, 4]),
        [image, grid],
        [Shard(1), WHOLE],
        None,
    )
    check(partial(splat, mode="bspline3"), [values, grid], [Shard(2), Shard(1)], None)
    logits = torch.randn(image)
    for dim in (0, 1):
        best = gridwarp.resize_argmax(distribute_tensor(logits, mesh, [Shard(dim)]), [3, 9])
        assert torch.equal(best.full_tensor(), gridwarp.resize_argmax(logits, [3, 9]))
    check(partial(gridwarp.affine_grid, size=image), [(3, 2, 3)], [Shard(0)], Shard(0))

    def attend(value, locations, weights):
        return gridwarp.deformable_attention(value, [(2, 3), (1, 2)], locations, weights)

    attention = [(3, 8, 4, 3), (3, 5, 4, 2, 3, 2), (3, 5, 4, 2, 3)]
    check(attend, attention, [Shard(0)] * 3, Shard(0))
    check(attend, attention, [Shard(2)] * 3, Shard(2))
    check(attend, attention, [WHOLE, Shard(1), Shard(1)], Shard(1))
    check(attend, attention, [Shard(1), Shard(3), WHOLE], None)


class Warp(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.image = torch.nn.Parameter(torch.randn(1, 2, 5, 5))
        self.flow = torch.nn.Parameter(torch.randn(1, 2, 5, 5))

    def forward(self, grid):
        return gridwarp.grid_sample(gridwarp.warp_flow(self.image, self.flow), grid).square().mean()


def check_ddp(rank):
    model, grids = Warp(), torch.randn(4, 9, 2)
    expected = torch.autograd.grad(model(grids), list(model.parameters()))
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    parallel(grids.chunk(2)[rank]).backward()
    assert_close(tuple(parameter.grad for parameter in model.parameters()), expected)


def run_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    check_dtensor()
    check_ddp(rank)
    dist.barrier()
    dist.destroy_process_group()


def test_two_ranks(tmp_path):
    torch.multiprocessing.spawn(run_rank, (tmp_path / "store",), nprocs=2)
