"""PyTorch's own samples. Importing them changes global settings, so they get their own process."""

import subprocess
import sys

import torch

import gridwarp
import reference
from cases import assert_matches


def evaluate(function, device, image, grid, options):
    tensors = [tensor.detach().to(device).requires_grad_() for tensor in (image, grid)]
    output = function(*tensors, **options)
    return [result.cpu() for result in (output, *torch.autograd.grad(output.sum(), tensors))]


def check_samples(device):
    from torch.testing._internal.common_methods_invocations import op_db

    info = next(op for op in op_db if op.name == "nn.functional.grid_sample")
    count = 0
    for dtype in (torch.float32, torch.float64):
        for sample in (*info.sample_inputs(device, dtype), *info.reference_inputs(device, dtype)):
            grid, *positional = sample.args
            options = dict(zip(("mode", "padding_mode", "align_corners"), positional, strict=False))
            call = (sample.input, grid, options | sample.kwargs)
            actual = evaluate(gridwarp.grid_sample, device, *call)
            expected = evaluate(reference.grid_sample, "cpu", call[0].double(), *call[1:])
            for result, wanted in zip(actual, expected, strict=True):
                assert_matches(result, wanted)
            # The large samples magnify stock's own rounding, in float32 and in the grid's gradient.
            if dtype == torch.float64:
                stock = evaluate(torch.nn.functional.grid_sample, device, *call)
                torch.testing.assert_close(actual[:2], stock[:2], rtol=1e-10, atol=1e-10)
            count += 1
    return count


def check_interpolate(device):
    from torch.testing._internal.common_methods_invocations import op_db

    count = 0
    for info in (op for op in op_db if op.name == "nn.functional.interpolate"):
        for dtype in {torch.float32, torch.float64, torch.uint8} & info.supported_dtypes("cpu"):
            for sample in info.reference_inputs("cpu", dtype):
                # Stock rounds uint8 between its passes.
                data = sample.input if dtype.is_floating_point else sample.input.float()
                expected = info.op(data.requires_grad_(), *sample.args, **sample.kwargs)
                leaf = sample.input.to(device)
                actual = gridwarp.interpolate(leaf, *sample.args, **sample.kwargs)
                assert_matches(actual, expected, slack=16 * max(data.shape[2:]))
                if dtype == torch.float64:
                    grad = torch.randn_like(expected)
                    torch.testing.assert_close(
                        torch.autograd.grad(actual, data, grad.to(device)),
                        torch.autograd.grad(expected, data, grad),
                    )
                count += 1
    return count


def test_opinfo_samples(device):
    counts = subprocess.check_output([sys.executable, __file__, device], text=True).split()
    assert int(counts[0]) >= 60
    assert int(counts[1]) >= 300


if __name__ == "__main__":
    print(check_samples(sys.argv[1]), check_interpolate(sys.argv[1]))
