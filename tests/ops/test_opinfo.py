"""PyTorch's own samples. Importing them changes global settings, so they get their own process."""

import re
import subprocess
import sys

import pytest
import torch

import gridwarp
from tests.support import reference
from tests.support.cases import assert_matches
from tests.support.patch_cases import Call, counting

pytestmark = pytest.mark.slow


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
        if info.variant_test_name == "inter-area":  # torch 2.16's, which `interpolate` lacks
            continue
        for dtype in {torch.float32, torch.float64, torch.uint8} & info.supported_dtypes("cpu"):
            for sample in info.reference_inputs("cpu", dtype):
                data = sample.input.requires_grad_(dtype.is_floating_point)
                expected = info.op(data, *sample.args, **sample.kwargs)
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


def check_patched():
    """The samples and the errors of every operator that the patch takes."""
    from torch.testing._internal.common_methods_invocations import op_db

    valid = refused = 0
    pattern = re.compile("grid_sample|affine_grid|interpolate|upsample")
    for info in (op for op in op_db if pattern.search(op.name)):
        dtypes = {torch.float32, torch.float64, torch.bfloat16, torch.uint8}
        samples = [
            sample
            for dtype in dtypes & info.supported_dtypes("cpu")
            for sample in info.reference_inputs("cpu", dtype)
            # Stock's sampler reads outside an axis whose length bfloat16 cannot hold.
            if dtype != torch.bfloat16 or max(sample.input.shape) <= 256
        ]
        errors = info.error_inputs("cpu") if info.error_inputs_func else []
        for sample in (*samples, *(error.sample_input for error in errors)):
            tensors = [t for t in (sample.input, *sample.args) if torch.is_tensor(t)]

            def function(*given, info=info, sample=sample):
                return info.op(*given, *sample.args[len(given) - 1 :], **sample.kwargs)

            is_valid = Call(function, tensors, {}).check()
            valid, refused = valid + is_valid, refused + (not is_valid)
    return valid, refused


def test_opinfo_under_the_patch(capsys):
    printed = subprocess.check_output([sys.executable, "-m", __name__, "patched"], text=True)
    valid, refused, taken = map(int, printed.split())
    with capsys.disabled():
        print(f"\nOpInfo: {valid} samples, {refused} errors, {taken} passes by us", file=sys.stderr)
    assert valid >= 800
    assert taken >= valid


def test_opinfo_samples(device):
    counts = subprocess.check_output([sys.executable, "-m", __name__, device], text=True).split()
    assert int(counts[0]) >= 60
    assert int(counts[1]) >= 300


if __name__ == "__main__":
    if sys.argv[1] == "patched":
        with counting() as counts:
            checked = check_patched()
        print(*checked, sum(n for name, n in counts.items() if name.startswith("gridwarp::")))
    else:
        print(check_samples(sys.argv[1]), check_interpolate(sys.argv[1]))
