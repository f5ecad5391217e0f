"""PyTorch's own samples. Importing them changes global settings, so they get their own process."""

import subprocess
import sys

import torch

import gridwarp


def check_samples(device):
    from torch.testing._internal.common_methods_invocations import op_db

    info = next(op for op in op_db if op.name == "nn.functional.grid_sample")
    count = 0
    for dtype, tolerance in ((torch.float32, 1e-3), (torch.float64, 1e-10)):
        for sample in info.reference_inputs(device, dtype):
            tensors = [t.detach().requires_grad_() for t in (sample.input, sample.args[0])]
            results = []
            for function in (gridwarp.grid_sample, torch.nn.functional.grid_sample):
                output = function(*tensors, *sample.args[1:], **sample.kwargs)
                results.append((output, *torch.autograd.grad(output.sum(), tensors)))
            torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)
            count += 1
    return count


def test_opinfo_samples(device):
    assert int(subprocess.check_output([sys.executable, __file__, device], text=True)) >= 60


if __name__ == "__main__":
    print(check_samples(sys.argv[1]))
