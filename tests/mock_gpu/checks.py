"""Tests that need the mock itself. test_rehearsal.py runs them in a process that has it."""

import subprocess
import sys

import pytest
import torch

import gridwarp
from benchmarks.cuda.counts import Sampling, attention_call, attention_for_sm_80
from gridwarp._cli import ledger, report, selftest
from gridwarp.compat import deformable_detr
from tests.ops import test_cuda

from . import controls


@pytest.mark.parametrize("call", test_cuda.CAPTURED, ids=lambda call: call.function.__name__)
def test_a_planted_wrong_stream_is_caught(call, deterministic):
    controls.forget_streams(True)
    try:
        with pytest.raises(AssertionError, match=r"not (close|equal)"):
            test_cuda.test_capture_in_a_graph(call, False, deterministic)
    finally:
        controls.forget_streams(False)


def test_wrong_levels_on_the_device_are_named():
    """A real GPU ends its context at such an assertion."""
    value, locations = torch.rand(1, 13, 1, 4).cuda(), torch.rand(1, 5, 1, 2, 3, 2).cuda()
    shapes, starts = torch.tensor([[2, 2], [3, 4]]).cuda(), torch.tensor([0, 4]).cuda()
    with pytest.raises(RuntimeError, match="gridwarp: the levels in shapes must add up"):
        deformable_detr.ms_deform_attn_forward(
            value, shapes, starts, locations, locations[..., 0], 1
        )


def test_the_machine_code_gives_the_cpus_results():
    """The counts run what ptxas made, and check its results."""
    forward, backward = Sampling(2, "bilinear", torch.float32).call(gridwarp.warp_affine).costs()
    assert 0 < forward.issued < backward.issued


def test_attention_wastes_no_sector_of_its_atomics_before_sm_90():
    call = attention_call(torch.float32)
    _, backward = call.costs(attention_for_sm_80())
    value, _, weights = call.tensors
    assert 32 * backward.atomic_sectors == 4 * weights.numel() * value[0, 0, 0].nbytes


def test_the_prefilter_of_a_few_large_planes_fills_the_device():
    blocks = []

    @controls.Launcher
    def note(name, _, shape, __):
        if b"prefilter_kernel" in name:
            blocks.append(shape[0])

    controls.set_launcher(note)
    gridwarp.spline_filter(torch.empty(1, 3, 2048, 2048, device="cuda"))
    controls.set_launcher(controls.Launcher())
    assert min(blocks) >= 2 * torch.cuda.get_device_properties().multi_processor_count


def test_the_selftest_passes_on_each_gpu(capsys, monkeypatch):
    monkeypatch.setattr(selftest, "_ROUNDS", 1)
    controls.limit_instructions(10**10)
    assert selftest.main(side=16) == 0
    assert "All 75 passed" in capsys.readouterr().out


@pytest.mark.parametrize("device", range(torch.cuda.device_count()))
def test_a_process_may_end_on_a_backward_pass(device):
    """On one core, the GPU's autograd thread is still busy when the pass returns."""
    program = f"""
import os, torch
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
leaf = torch.rand(4, device={device}, requires_grad=True)
for _ in range(5):
    gradients = torch.autograd.grad((leaf * leaf).sin(), leaf, torch.ones_like(leaf))
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_check_compares_cuda_calls(tmp_path):
    """The mock must be set up before the patch, so the command's own start is passed over."""
    program = f"""
import time, torch, torch.nn.functional as F
from gridwarp._cli import watch
watch.begin(["interpolate", "cuda"], "{tmp_path}", time.monotonic(), False)
F.interpolate(torch.rand(1, 2, 4, 4).cuda().requires_grad_(), 9, mode="bilinear").sum().backward()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    found = report.summarise(ledger.read(tmp_path), 60)
    assert [row["compared"] for row in found["functions"]] == [1, 1] and not found["different"]
